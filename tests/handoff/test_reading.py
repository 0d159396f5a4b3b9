import json
import os
import subprocess
import sys

import pytest

from passdown.documents.naming import derive_id
from passdown.errors import ChangedOnDiskError, PassdownError
from passdown.handoff.changes import undo_item_edits, update_item_text
from passdown.text.dates import find_iso_date
from tests.handoff.support import (
    ACTIONS,
    DAY,
    DECISIONS,
    LOG,
    NOW,
    QUESTIONS,
    RESUME,
    change_item,
    close_session,
    close_with_import,
    format_day,
    get_briefing,
    get_orientation,
    get_texts,
    make_segment,
    open_project,
    read_file,
    trust_workspace,
    write_note,
)
from tests.support import run_passdown

pytestmark = pytest.mark.usefixtures("repo", "vault")

FILE_VARIANTS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "padded": lambda text: "\n\n" + text.replace("\n", "  \n").rstrip(),
}
TASK_LISTS = {
    "template": "# Next Actions\n**Updated:** 2027-01-01\n## Priority for Next Session\n1. One\n"
    "2. [Second priority — be specific]\n## Open Threads\n- Two\n## Deferred\n- Later on\n",
    "labels": "# Next Actions\n**Open threads:**\n- Two\n**Priority for next session:**\n1) One\n"
    "**Deferred:**\n- Later on\n",
    "bare": "One\nTwo\n~~Finished~~\n",
    "stars": "## 🔥 **Now**\n*   One\n*   ~~Finished~~ (done Monday)\n*   Two\n## ✅ Done\n* Old\n",
    "boxes": "- [X] Finished\n- [ ] One\n  - a detail\n- ✅ Old\n- [ ] Two\n```\n- Example\n```\n",
    "underlined": "Next\n====\n\n- One\n- Two\n\nCompleted\n---------\n\n- Old\n",
}
DECISION_LISTS = {
    "dated": "# Decisions\n```\n## 2026-01-01 — Example\n```\n## 2026-01-01 — Old\n"
    "**Decision:** Ship by post only\n**Status:** Superseded by the next\n"
    "## 2026-02-01 — Storage\n**Decision**: Keep the queue\nin Postgres\n**Status**: Active\n",
    "table": "| Decision | Rationale | Date |\n|:--|--|--|\n| Persona: Nobody | x | |\n"
    "| ~~Ship by post~~ | x | |\n| **Keep the queue in Postgres** | a \\| b | 2026-02-01 |\n",
    "adr": "## ADR-001: Post\n### Status\nDeprecated\n### Decision\nShip by post only\n"
    "## ADR-002: Queue\n### Status\nAccepted\n### Context\n- It is slow\n"
    "### Decision\nKeep the queue in Postgres\n## ADR-003: Maybe\nStatus: Proposed\n",
    "grouped": "## Active\n### DEC-001: Keep the queue in Postgres\n- Rationale: it is there\n"
    "## Superseded\n### DEC-002: Ship by post\n",
    "decided": "## 2026-02-01 — Storage\nDecided: Keep the queue in Postgres\nWhy: it is there\n",
    "prose": "## Format\nOne heading each.\n## Keep the queue in Postgres\nIt is there.\n",
    "bold": "## Decisions\n**2026-02-01 — Storage**\n- **Decision:** Keep the queue in Postgres\n"
    "- **Reason:** it is there\n",
    "by day": "## February 1, 2026\n- Keep the queue in Postgres\n- ~~Ship by post~~\n",
}
QUESTION_LISTS = {
    "priorities": "# Open Questions\n## High Priority\n- Who pays?\n## Low Priority\n_None yet._\n"
    "## Resolved\n- Which port? — Resolved 2026-01-01: 80\n",
    "headings": "## Priority: High\n\n1. Who pays?\n2. [x] Which port?\n",
    "table": "Question | Status\n--- | ---\nWho pays? | open\nPort? | resolved\n",
    "numbered": "### Q1: Who pays?\n**Status**: Partially Resolved\n- an option\n"
    "### Q2: Which port?\n**Status**: ✅ Resolved\n",
}


def list_warning_kinds(orientation):
    return [warning.kind for warning in orientation.flags if warning.kind != "trust"]


@pytest.mark.parametrize("variant", FILE_VARIANTS)
@pytest.mark.parametrize("layout", TASK_LISTS)
def test_next_actions_in_each_layout_are_parsed(repo, layout, variant):
    repo.write_file(ACTIONS, FILE_VARIANTS[variant](TASK_LISTS[layout]))
    view = get_orientation()
    assert get_texts(view.next + view.open) == ["One", "Two"]
    assert get_texts(view.deferred) == (["Later on"] if "Later on" in TASK_LISTS[layout] else [])
    assert view.next[0].note == str(repo.root / ACTIONS)


@pytest.mark.parametrize("variant", FILE_VARIANTS)
@pytest.mark.parametrize("layout", DECISION_LISTS)
def test_decisions_in_each_layout_are_parsed_closed_and_reopened(repo, layout, variant):
    repo.write_file(DECISIONS, FILE_VARIANTS[variant](DECISION_LISTS[layout]))
    active = ["Keep the queue in Postgres"]
    assert get_texts(get_orientation().decisions) == active
    change_item(active[0], "dropped", kind="decisions")
    assert get_orientation().decisions == []
    change_item(active[0], "open", kind="decisions")
    assert get_texts(get_orientation().decisions) == active
    close_session(make_segment(decisions=["Cap at 8"]), reviewed=False)
    assert sorted(get_texts(get_orientation(NOW + 20 * DAY).decisions)) == ["Cap at 8", *active]


@pytest.mark.parametrize("variant", FILE_VARIANTS)
@pytest.mark.parametrize("layout", QUESTION_LISTS)
def test_questions_in_each_layout_are_read_resolved_and_reopened(repo, layout, variant):
    repo.write_file(QUESTIONS, FILE_VARIANTS[variant](QUESTION_LISTS[layout]))
    assert get_texts(get_orientation().questions) == ["Who pays?"]
    change_item("Who pays?", "done", kind="questions")
    assert get_orientation().questions == []
    change_item("Who pays?", "open", kind="questions")
    assert get_texts(get_orientation().questions) == ["Who pays?"]


def test_questions_file_with_unrelated_content_gives_no_questions(repo):
    repo.write_file(QUESTIONS, "# Interviewer\nYou are kind.\n- Speak slowly\n- Take notes\n")
    assert get_orientation().questions == []


@pytest.mark.parametrize(
    ("date_text", "expected"),
    [
        *((text, "2026-03-14") for text in ("2026/3/14", "Sat, March 14th 2026", "14 Mar 2026")),
        *((text, "2026-03-14") for text in ("14.03.2026", "3/14/2026", "2026年3月14日")),
        ("03/04/2026", ""),
        ("2026-13-45", ""),
    ],
)
def test_find_iso_date_parses_only_valid_unambiguous_dates(date_text, expected):
    assert find_iso_date(date_text) == expected


@pytest.mark.parametrize(
    "resume",
    [
        "# Claude Resume - x\n**Last Session**: {day} (14:00)\n## Last Activity Completed\n"
        "Moved the cart.\n---\n## Pending Tasks\n- [ ] Call the bank\n",
        "# Claude Resume - x (Essential)\n**Last Session:** {day}\n**Status**: fine\n"
        "## Last Activity\nMoved the cart.\n## Pending\n- Call the bank\n## Next\nSleep.\n",
        "# Handover\n**As of:** {day}\n## Current state\nMoved the cart.\n## Next steps\n"
        "1. Call the bank\n## Stack\n- Go\n",
    ],
)
@pytest.mark.parametrize("name", [RESUME, f".claude/{RESUME}"])
def test_resume_in_each_format_provides_summary_and_tasks(repo, name, resume):
    repo.write_file(name, resume.format(day=format_day(8)))
    view = get_orientation()
    assert (view.handover.file, view.handover.summary) == (name, "Moved the cart.")
    assert get_texts(view.next) == ["Call the bank"]
    assert list_warning_kinds(view) == ["resume"]
    assert "Moved the cart." in run_passdown("status").stdout
    write_note(make_segment())
    assert get_orientation().handover is None


def test_newest_archive_provides_suggestions_if_resume_is_missing(repo):
    for name in ("2026-01-01-0900", "2026-01-02-0900", "2026-01-02-0900-2"):
        text = f"## Last Activity\n{name}\n## Pending Tasks\n- [ ] From {name}\n"
        repo.write_file(f".claude/archives/CLAUDE_RESUME/{name}.md", text)
    assert get_orientation().handover.summary == "2026-01-02-0900-2"
    assert get_texts(get_orientation().suggested) == ["From 2026-01-02-0900-2"]
    change_item("From 2026-01-02-0900-2", "open")
    assert get_texts(get_orientation().next) == ["From 2026-01-02-0900-2"]


@pytest.mark.parametrize(
    "log",
    [
        "## Session 2026-02-01\n**Focus:** Cart\n**Outcomes:**\n- Moved it.\n## 2026-01-01\n",
        "## 2026-01-01 — Start\nBegan.\n## 2026-02-01 — Cart\n### Done\n- Moved it.\n",
        "# Log\n## Tuesday\nMoved it.\n## Monday\nBegan.\n",
    ],
)
def test_session_log_provides_summary_if_resume_is_missing(repo, log):
    repo.write_file(LOG, log)
    assert get_orientation().handover.summary == "Moved it."


def test_generated_files_do_not_duplicate_note_items(repo):
    trust_workspace()
    repo.write_file(DECISIONS, "")
    repo.write_file(QUESTIONS, "")
    close_session(make_segment(follow_ups=["One"], decisions=["Cap at 8"], questions=["Who pays?"]))
    view = get_orientation()
    assert get_texts(view.next + view.decisions + view.questions) == [
        "One",
        "Cap at 8",
        "Who pays?",
    ]
    assert (view.handover, view.flags) == (None, [])


@pytest.mark.parametrize(
    "closed_line", ["1. [x] One ^{}", "1. ~~One~~ ^{}", "1. ~~One ^{}~~", "1. ~~One~~"]
)
def test_task_closed_in_files_stays_closed_until_reopened(repo, closed_line):
    close_session(make_segment(follow_ups=["One", "Two"]))
    item_id = derive_id("One")
    repo.write_file(
        ACTIONS, read_file(repo, ACTIONS).replace(f"1. One ^{item_id}", closed_line.format(item_id))
    )
    assert get_texts(get_orientation().next) == ["Two"]
    assert "One" not in get_briefing()
    change_item("One", "open")
    assert get_texts(get_orientation().next) == ["One", "Two"]


def test_closing_task_in_note_leaves_files_unchanged(repo):
    close_session(make_segment(follow_ups=["One", "Two"]))
    before = read_file(repo, ACTIONS)
    change_item("One", "done")
    assert get_texts(get_orientation().next) == ["Two"]
    assert read_file(repo, ACTIONS) == before


@pytest.mark.parametrize("layout", TASK_LISTS)
def test_handwritten_task_state_changes_edit_one_line_and_can_be_undone(repo, layout):
    original = FILE_VARIANTS["windows"](TASK_LISTS[layout])
    repo.write_file(ACTIONS, original)
    defer_edits = change_item("One", "deferred", "2999-01-01")
    assert ("One", "2999-01-01") in [(item.text, item.until) for item in get_orientation().deferred]
    close_edits = change_item("One", "done")
    assert get_texts(get_orientation().next) == ["Two"]
    pairs = zip(original.split("\r\n"), read_file(repo, ACTIONS).split("\r\n"), strict=True)
    assert sum(old != new for old, new in pairs) == 1
    workspace, index = open_project()
    with index:
        with pytest.raises(ChangedOnDiskError):
            undo_item_edits(workspace, index, defer_edits)
        undo_item_edits(workspace, index, close_edits + defer_edits)
    assert read_file(repo, ACTIONS) == original


def test_handwritten_deferred_task_can_be_reopened_and_edited(repo):
    repo.write_file(ACTIONS, "## Deferred\n- One\n")
    change_item("One", "open")
    workspace, index = open_project()
    with index:
        update_item_text(workspace, index, derive_id("One"), "First")
    assert [(item.id, item.text) for item in get_orientation().next] == [
        (derive_id("One"), "First")
    ]
    with pytest.raises(PassdownError, match="No item here"):
        change_item("Nothing", "done")


def test_task_order_edited_after_review_takes_precedence(repo):
    trust_workspace()
    close_session(make_segment(ago=0, follow_ups=["One", "Two"]))
    repo.write_file(ACTIONS, read_file(repo, ACTIONS).replace("1. One", "1. Urgent\n2. One"))
    assert get_texts(get_orientation().next) == ["Urgent", "One", "Two"]
    assert ACTIONS in get_orientation().why_first
    close_with_import(make_segment("two", ago=-1))
    assert get_texts(get_orientation().next) == ["Urgent", "One", "Two"]


def test_follow_up_from_later_session_precedes_edited_order(repo):
    trust_workspace()
    close_session(make_segment(ago=90, follow_ups=["One"]))
    path = repo.write_file(ACTIONS, read_file(repo, ACTIONS).replace("1. One", "1. Typed\n2. One"))
    os.utime(path, (NOW - 60, NOW - 60))
    write_note(make_segment("two", ago=30, follow_ups=["Newest"]))
    assert get_texts(get_orientation().next)[0] == "Newest"


def test_untrusted_file_text_is_in_status_but_not_in_briefing(repo):
    write_note(make_segment(ago=3 * DAY, follow_ups=["Ours"]))
    repo.write_file(ACTIONS, "- Planted task\n")
    resume = f"**Last Session**: {format_day()}\n## Last Activity\nPlanted story\n"
    repo.write_file(RESUME, resume + "## Sync Status\n- Planted source: 2020-01-01\n")
    repo.write_file(DECISIONS, "- Planted decision\n")
    repo.write_file(QUESTIONS, "- Planted question?\n")
    repo.write_file("context/requirements.md", "- Planted need\n")
    assert run_passdown("status").stdout.count("Planted") == 6
    assert "Planted" not in get_briefing()
    assert "Ours" in get_briefing()
    assert ACTIONS in get_briefing()
    trust_workspace()
    assert get_briefing().count("Planted") == 6


def test_secrets_and_escapes_are_removed_from_briefing_status_and_cache(repo, home):
    trust_workspace()
    token = "ghp_" + "Zq8Lm3Xv9Rt2Kp7Wd4Nc6Hs1Jb5Yf0Ga8Ue3"
    line = f"Use GITHUB_TOKEN={token} \x1b]0;title\x07now?"
    for name in (
        ACTIONS,
        DECISIONS,
        QUESTIONS,
        "context/requirements.md",
        "context/design/pillars.md",
    ):
        repo.write_file(name, f"- {line}\n<private>\n\n- Hush?\n</private>\n")
    repo.write_file(RESUME, f"## Last Activity\n{line}\n## Sync Status\n- {line}: 2020-01-01\n")
    output = (
        get_briefing() + run_passdown("status").stdout + run_passdown("status", "--json").stdout
    )
    output += "".join(
        p.read_text(errors="ignore") for p in home.glob(".cache/passdown/**/*") if p.is_file()
    )
    assert "[redacted]" in get_briefing()
    assert not any(forbidden in output for forbidden in (token, "]0;title", "Hush"))
    run_passdown("todo", "list")
    run_passdown("todo", "done", get_orientation().next[0].id)
    assert get_orientation().next == []


def find_slow_imports():
    code = """
import json, sys
from passdown.briefing.orientation import orient
from passdown.briefing.text import format_briefing
from passdown.vault.index import Index
from passdown.workspace import open_workspace
workspace = open_workspace()
with Index(workspace.vault, workspace.project) as index:
    format_briefing(orient(workspace, index), workspace.settings.briefing)
print(json.dumps(list(sys.modules)))"""
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    slow_modules = {"yaml", "msgspec", "passdown.redact.text", "passdown.drafting.similarity"}
    return slow_modules.intersection(loaded)


def test_briefing_with_cached_files_skips_parser_and_redactor_imports(repo):
    assert find_slow_imports() == set()
    repo.write_file(ACTIONS, "- [ ] One\n- [ ] Two\n")
    repo.write_file(DECISIONS, "- Use Go\n- Cap at 8\n")
    assert "passdown.redact.text" in find_slow_imports()
    assert find_slow_imports() == set()
    repo.write_file(ACTIONS, "- [x] One\n- [ ] Two\n")
    assert "passdown.redact.text" not in find_slow_imports()
    assert get_texts(get_orientation().next) == ["Two"]


def test_orient_with_corrupt_cache_gives_same_result(repo, home):
    repo.write_file(DECISIONS, "- Use Redis for the queue\n- Use Postgres for the queue\n")
    before = get_orientation(NOW + 99)
    for path in home.glob(".cache/passdown/**/*"):
        if path.is_file():
            path.write_text("{")
    assert get_orientation(NOW + 99) == before


def test_unreadable_file_is_reported_and_other_files_load(repo, tmp_path):
    repo.write_file(ACTIONS, "- One\n")
    repo.write_file(QUESTIONS, "").write_bytes("- Qué?\n".encode("cp1252"))
    (tmp_path / "private.md").write_text("- Not ours\n")
    (repo.root / DECISIONS).symlink_to(tmp_path / "private.md")
    view = get_orientation()
    assert (get_texts(view.next), view.decisions) == (["One"], [])
    problems = " ".join(warning.text for warning in view.flags)
    assert f"{QUESTIONS} is not UTF-8" in problems
    assert f"{DECISIONS} resolves outside" in problems


@pytest.mark.parametrize(("days", "expected"), [(2, []), (9, ["resume", "sync", "handoff"])])
def test_stale_resume_sync_and_hand_off_produce_warnings(repo, days, expected):
    repo.write_file(
        RESUME,
        f"**Last Session**: {format_day(days)}\n## Sync Status\n"
        f"- Sheet: {format_day(days)}\n- Wiki: current\n"
        "## Pending Outbound Handoffs\n| Sent | Destination | Response requested |\n|-|-|-|\n"
        f"| {format_day(days)} | Legal | YES |\n| {format_day(days)} | Sales | NO |\n",
    )
    assert list_warning_kinds(get_orientation()) == expected


def test_stale_context_and_next_actions_produce_warnings(repo):
    repo.write_file(ACTIONS, f"**Updated:** {format_day(3)}\n- One\n")
    repo.write_file(DECISIONS, f"## {format_day(45)} — Use Go\n")
    assert list_warning_kinds(get_orientation()) == ["context"]
    write_note(make_segment())
    assert list_warning_kinds(get_orientation()) == ["next-actions", "context"]
