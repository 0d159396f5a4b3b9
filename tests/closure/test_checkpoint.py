"""`passdown checkpoint` and `passdown init`."""

import json
import os
import time
from pathlib import Path

import msgspec
import pytest

from passdown.documents.note import read_note
from passdown.errors import PassdownError
from passdown.handoff.harvest import build_harvest
from passdown.model import Draft, Item, Quote
from passdown.review.external_draft import merge_drafts, parse_external_draft
from passdown.state.pauses import record_pause
from passdown.workspace import open_workspace
from tests.closure.support import (
    HAND_OFF_PATHS,
    TOKEN,
    LiveSession,
    close_review,
    create_finished_session,
    enable_hand_off,
    list_commit_files,
    list_subjects,
    read_git_status,
    read_newest_note,
    run_checkpoint,
    write_script,
)
from tests.handoff.support import make_segment, open_project, write_note
from tests.support import Transcript, list_notes, read_stored_bytes, run_passdown

DRAFT = {
    "title": "Retry failed jobs",
    "summary": f"Jobs retry now, and post with {TOKEN}.",
    "decisions": ["Give up after eight attempts.", {"text": "Use tabs.", "kept": False}],
    "follow_ups": [{"text": "Deploy to staging."}],
}


def test_checkpoint_without_yes_only_shows_plan(repo, vault, home):
    repo.write_file("mine.py", "")
    create_finished_session(repo)
    for flags in ([], ["--yes", "--dry-run"]):
        shown = run_checkpoint(*flags, draft=DRAFT).stdout
        assert "queue.py" in shown
        assert "mine.py (already changed before the session)" in shown
    assert (list_notes(vault), len(list_subjects(repo))) == ([], 1)
    assert not (home / ".local/share/passdown").exists()


def test_checkpoint_writes_only_marked_and_external_items_to_repository(repo, vault):
    assert "Trusted" in run_passdown("init").stdout
    assert open_workspace().preferences[:3:2] == (True, True)
    session = create_finished_session(repo)
    session.add_command("pytest", "1 failed", failed=True)

    done = run_passdown("checkpoint", "--yes", "--draft", "-", stdin=json.dumps(DRAFT))
    assert "Next session starts with: Deploy to staging." in done.stdout
    note, log = read_newest_note(vault), (repo.root / HAND_OFF_PATHS[2]).read_text()
    assert not note.header.reviewed
    assert any("failing tests" in i.text and i.state == "suggested" for i in note.draft.follow_ups)
    assert ("eight attempts" in log, "Postgres" in log) == (True, True)
    assert ("failing tests" in log, "tabs" in log) == (False, False)
    assert list_subjects(repo)[1].endswith("session: Retry failed jobs")
    assert TOKEN.encode() not in read_stored_bytes(vault, repo.root)


def test_checkpoint_with_only_draft_succeeds_and_is_idempotent(repo, vault):
    enable_hand_off(repo)
    old = Transcript(repo.root).add_prompt("Last week's work.").add_reply("Done.")
    os.utime(old.path, (1, 1))
    repo.write_file("queue.py", "")
    repo.write_file("mine.py", "")
    for _ in range(2):
        run_checkpoint("--yes", draft=DRAFT | {"files": ["queue.py"]})
        assert (len(list_notes(vault)), len(list_subjects(repo)), read_git_status(repo)) == (
            1,
            3,
            "? mine.py",
        )
    assert read_newest_note(vault).header.session_id != old.id
    run_passdown("check", *list_notes(vault), HAND_OFF_PATHS[0])


def test_checkpoint_selects_running_session_by_client_variable(repo, monkeypatch):
    first, _ = (
        create_finished_session(repo, ["first.py"]),
        create_finished_session(repo, ["second.py"]),
    )
    assert "Several sessions run here" in run_checkpoint("--yes", status=1).stderr
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", first.id)
    run_checkpoint("--yes")
    assert list_commit_files(repo) == ["first.py"]


def test_checkpoint_excludes_events_from_while_capture_was_off(repo, vault, monkeypatch):
    session = create_finished_session(repo)
    private = Transcript(repo.root).add_prompt("Between us").add_reply("Decision: Sell quokkaberry")
    session.path.write_text(private.path.read_text().replace(private.id, session.id))
    private.path.unlink()
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda: private.clock + 1)
        record_pause("start", session.id, "startup")
        record_pause("end", session.id)
    session.parent = private.parent
    session.add_prompt("Go on").add_final_reply()
    run_checkpoint("--yes")
    assert [item.text for item in read_newest_note(vault).draft.decisions] == [
        "Keep the queue in Postgres."
    ]


def test_checkpoint_without_session_names_required_options(repo):
    assert "--transcript FILE or --draft FILE" in run_checkpoint(status=1).stderr


@pytest.mark.parametrize("recorded", [True, False])
def test_checkpoint_later_segment_contains_only_new_events(repo, vault, recorded):
    enable_hand_off(repo)
    session = create_finished_session(repo, ["queue.py", "held.py"], recorded=recorded)
    run_checkpoint("--yes", "--exclude", "held.py", draft=DRAFT)
    session.add_prompt("Now log it.").write_file("logs.py", "").add_reply("Logged.")
    run_checkpoint("--yes", draft=DRAFT | {"summary": "Retries are logged."})

    note = read_newest_note(vault)
    assert (note.files, note.draft.decisions) == (("logs.py",), ())
    assert note.header.commits == (repo.run_git("rev-parse", "HEAD~")[:10],)
    assert list_commit_files(repo, "HEAD~") == ["logs.py"]
    assert read_git_status(repo) == "? held.py"


def test_checkpoint_failure_exits_nonzero_and_rerun_completes(repo, vault):
    enable_hand_off(repo)
    hook = write_script(repo, ".git/hooks/pre-commit", "echo 'lint failed' >&2; exit 1")
    session = create_finished_session(repo)
    assert (
        "Work commit refused: lint failed" in run_checkpoint("--yes", draft=DRAFT, status=1).stdout
    )
    session.add_command("passdown checkpoint --yes", "refused", failed=True)
    repo.write_file("queue.py", "formatted\n")
    hook.unlink()

    run_checkpoint("--yes", draft=DRAFT)
    assert (len(list_notes(vault)), len(list_subjects(repo)), read_git_status(repo)) == (1, 3, "")
    assert read_newest_note(vault).text.count("Give up after eight") == 1


def test_checkpoint_draft_never_changes_reviewed_note(repo, vault):
    note = close_review(create_finished_session(repo).open_review()).note
    before = note.read_text()
    run_checkpoint("--yes", draft=DRAFT)
    assert (note.read_text(), len(list_notes(vault))) == (before, 2)


def test_checkpoint_include_directory_excludes_secrets(repo):
    repo.write_file("app/main.py", "")
    repo.write_file("app/.env", "")
    LiveSession(repo.root).add_final_reply()
    run_checkpoint("--yes", "--include", "app", "--message", "#12 Start the app")
    assert (list_commit_files(repo), list_subjects(repo)[0]) == (
        ["app/main.py"],
        "#12 Start the app",
    )


def test_checkpoint_in_opted_out_repository_captures_nothing(repo, vault):
    repo.commit_files({".claude/end-session-wiki.json": '{"enabled": false}'})
    assert "turns capture off" in run_checkpoint("--yes", draft=DRAFT, status=1).stderr
    assert list_notes(vault) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_checkpoint_accepts_capture_output_as_draft(encoding):
    item = Item("Naïve.", confidence="medium", evidence=(Quote("agent", "so"),))
    text = msgspec.json.encode(Draft(summary="Fine.", insights=(item,))).decode()
    draft = parse_external_draft(text.encode(encoding), Path("/shop")).draft
    assert draft.insights == (Item("Naïve.", confidence="medium", origin="handed"),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("{,}", "not valid JSON"),
        ("```json\n{}\n```", "Line 1 is a code fence"),
        ('{\n"title": "x",\n}', "Line 2 has a comma after the last entry|trailing comma.*line 2"),
        ('{\n// why\n"title": "x"}', "Line 2 is a comment"),
        ("{\n“title”: “x”}", "Line 2 has a curly quote"),
        ("[]", "must be a JSON object"),
        ('{"desicions": []}', "no key 'desicions'"),
        ('{"summary": 3}', "summary must be text"),
        ('{"ended": "fine"}', "ended must be one of: done, interrupted, blocked"),
        ('{"questions": ["Why?", {"title": "x"}]}', r"questions\[1\] must be text, or an object"),
        ('{"insights": [{"text": "x", "kept": "no"}]}', "kept must be true or false"),
    ],
)
def test_checkpoint_invalid_draft_reports_error(text, message):
    with pytest.raises(PassdownError, match=message):
        parse_external_draft(text.encode(), Path("/shop"))


def test_checkpoint_draft_files_are_merged_in_sorted_order():
    external = parse_external_draft(b'{"files": ["z.py", "a.py"]}', Path("/shop"))
    assert merge_drafts(Draft(files=("m.py",)), external).files == ("a.py", "m.py", "z.py")


def test_checkpoint_harvest_creates_context_files(repo):
    create_finished_session(repo)
    run_checkpoint("--yes", "--harvest", draft=DRAFT)
    assert "eight attempts" in repo.run_git("show", "HEAD:context/decisions.md")
    assert read_git_status(repo) == ""


def test_init_with_unknown_persona_trusts_nothing(repo):
    assert "Choose from" in run_passdown("init", "--persona", "pirate", status=1).stderr
    assert not open_workspace().preferences.trusted


def test_checkpoint_mid_turn_is_not_marked_interrupted(repo, vault, monkeypatch):
    call = {"type": "tool_use", "id": "t1", "name": "Bash"}
    session = create_finished_session(repo).add_prompt("Save where we are.")
    session.add_record("assistant", [call | {"input": {"command": "passdown checkpoint --yes"}}])
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", session.id)
    run_checkpoint("--yes")
    note = read_newest_note(vault)
    assert note.header.ended == "done"
    assert "cut off" not in note.text
    assert "Retries are in." in note.get_markdown("raw")


def test_checkpoint_done_closes_known_follow_up_and_rejects_unknown_id(repo, vault):
    earlier = close_review(create_finished_session(repo).open_review()).note
    assert "f-zzzzzz" in run_checkpoint("--yes", draft={"done": ["f-zzzzzz"]}, status=1).stderr
    run_checkpoint("--yes", draft={"done": [read_note(earlier).draft.follow_ups[0].id]})
    assert read_note(earlier).draft.follow_ups[0].state == "done"


def test_checkpoint_next_actions_precede_those_of_older_review(repo, vault):
    close_review(create_finished_session(repo).open_review())
    time.sleep(1)  # A note's date is cut to the second.
    later = LiveSession(repo.root).add_reply("The staging host is ready.")
    run_checkpoint("--yes", "--transcript", str(later.path), draft=DRAFT)
    status = json.loads(run_passdown("status", "--json").stdout)
    assert [item["text"] for item in status["next"]] == ["Deploy to staging.", "Add jitter to it."]


def test_checkpoint_harvest_leaves_earlier_sessions_for_next_harvest(repo):
    earlier = write_note(make_segment("earlier", ago=7200, decisions=["Use S3 for uploads"]))
    create_finished_session(repo)
    run_checkpoint("--yes", "--harvest")
    workspace, index = open_project()
    with index:
        later = make_segment("later", ago=-60)
        harvest = build_harvest(workspace, index, later, later.draft, time.time())
    assert str(earlier) in [note.path for note in harvest.sessions]
    assert "Use S3 for uploads" in [proposal.text for proposal in harvest.proposals]
