import pytest

from passdown.drafting.draft import draft_session
from passdown.model import Option
from passdown.transcripts.read import read_session, read_session_metadata
from tests.clients.support import (
    SAMPLES,
    append_rows,
    find_sample,
    read_event_texts,
    read_events,
)
from tests.support import Transcript

REJECTION = "The user doesn't want to proceed with this tool use. The tool use was rejected. "
QUESTION = {
    "question": "Which store?",
    "options": [{"label": "SQLite", "description": "One file"}, {"label": "Redis"}],
}


def build_text_blocks(content):
    return [{"type": "text", "text": content}]


def test_claude_sample_yields_edits_commits_and_failures():
    session = read_session(find_sample("claude-edits"))
    assert (session.agent, session.cwd, session.branch) == ("claude-code", "/home/dev/shop", "main")
    actions = [
        (e.kind, e.status, e.text) for e in session.events if e.kind not in ("prompt", "reply")
    ]
    assert actions == [
        ("edit", "ok", "/home/dev/shop/slug.py"),
        ("edit", "ok", "/home/dev/shop/test_slug.py"),
        ("command", "ok", "git add -A && git commit -m 'Join slug words with hyphens'"),
        ("commit", "ok", "Join slug words with hyphens"),
        ("command", "failed", "python3 -m unittest"),
        ("command", "failed", "python3 -m unittest 2>&1 | tail -3"),
        ("command", "quiet", "grep -n unicodedata slug.py"),
        ("command", "rejected", "touch release.flag"),
        ("command", "ok", "git commit -q --allow-empty -m 'Note the failing test'"),
        ("commit", "ok", "Note the failing test"),
    ]


def test_claude_sample_yields_question_plan_tasks_and_interrupts():
    assert [
        (e.kind, e.status, e.text[:20]) for e in read_events(find_sample("claude-plan"))[2:]
    ] == [
        ("answer", "ok", "Strip them"),
        ("plan", "ok", "# Strip accents\n\n1. "),
        ("todo", "pending", "Add an accent test"),
        ("edit", "ok", "/home/dev/shop/slug."),
        ("todo", "ok", "Normalise with NFKD"),
        ("rejection", "ok", ""),
        ("interrupt", "ok", ""),
        ("prompt", "ok", "No new dependencies."),
        ("command", "pending", "python3 -c 'import t"),
        ("interrupt", "ok", ""),
    ]


def test_claude_sample_yields_shell_escape_skill_rename_and_compaction():
    path = find_sample("claude-compact", "4ba2")
    assert read_session(path).title == "cache-work"
    assert read_event_texts(path, "prompt", "command") == [
        ("prompt", "How should we key the cache?"),
        ("command", "git status -sb"),
        ("prompt", "/handoff halfway there"),
        ("prompt", "What is next?"),
    ]
    (recap,) = read_events(path, "recap")
    assert recap.detail == "compaction"
    assert recap.text.startswith("Summary:\nWe chose to key the cache by user id.")


def test_claude_fork_has_own_id_and_parent_records():
    paths = find_sample("claude-resume", "1111"), find_sample("claude-resume", "a7cf")
    parent, fork = sorted(map(read_session, paths), key=lambda session: len(session.events))
    assert {parent.id, fork.id} == {path.stem for path in paths}
    assert fork.events[:-2] == parent.events


def test_claude_copied_rows_with_parent_id_do_not_set_session_id(chat):
    chat.add_record("user", "Old", sessionId="parent").add_prompt("New")
    assert read_session(chat.path).id == read_session_metadata(chat.path).id == chat.id


def test_claude_subagent_actions_are_merged_by_time_without_messages():
    found = read_events(find_sample("claude-subagent"))
    assert [(e.kind, e.subagent) for e in found] == [
        ("prompt", False),
        ("reply", False),
        ("edit", True),
        ("reply", False),
        ("reply", False),
    ]
    subagent = next(SAMPLES.rglob("agent-*.jsonl"))
    assert read_session(subagent).subagent
    assert read_session_metadata(subagent).subagent


def test_claude_sidechain_rows_are_excluded_from_conversation(chat):
    chat.add_prompt("Go").add_record("user", "Search the repo", isSidechain=True)
    assert read_event_texts(chat.path) == [("prompt", "Go")]
    assert not read_session(chat.path).subagent


def test_claude_split_reply_is_one_event(chat):
    for block in (
        build_text_blocks("One."),
        [{"type": "thinking", "thinking": "Hm"}],
        build_text_blocks("Two."),
    ):
        chat.add_record("assistant", None, message={"id": "msg_1", "content": block})
    chat.add_reply("Three.")
    assert read_event_texts(chat.path) == [("reply", "One.\n\nTwo."), ("reply", "Three.")]


@pytest.mark.parametrize(
    ("content", "extra", "expected"),
    [
        ("<passdown-briefing>\nDecision: x\n</passdown-briefing>\n\nGo on", {}, "Go on"),
        ("Go on <system-reminder>Be brief</system-reminder>", {}, "Go on"),
        (
            build_text_blocks("<ide_opened_file>a.py</ide_opened_file>")
            + build_text_blocks("Go on"),
            {},
            "Go on",
        ),
        ([{"type": "image", "source": {"data": "AAAA"}}, *build_text_blocks("This")], {}, "This"),
        ("Parse <skill>x</skill> tags", {}, "Parse <skill>x</skill> tags"),
        ("<div>Fix this</div>", {}, "<div>Fix this</div>"),
        (
            "<command-message>fix</command-message><command-name>/fix</command-name>"
            "<command-args>the cart</command-args>",
            {},
            "/fix the cart",
        ),
        ("<command-name>/model</command-name><command-args>opus</command-args>", {}, None),
        ("<local-command-stdout>Bye</local-command-stdout>", {}, None),
        ("<task-notification>Done</task-notification>", {}, None),
        ("A task ended", {"origin": {"kind": "task-notification"}}, None),
        ("The skill's body", {"isMeta": True}, None),
        ("<private>All of it</private>", {}, None),
    ],
)
def test_claude_prompt_contains_only_typed_text(chat, content, extra, expected):
    chat.add_record("user", content, **extra)
    assert read_event_texts(chat.path) == ([("prompt", expected)] if expected else [])


def test_claude_briefing_in_hook_attachment_is_ignored(chat):
    briefing = {"type": "hook_additional_context", "content": ["Follow-up: old"]}
    append_rows(chat.path, {"type": "attachment", "uuid": "a1", "attachment": briefing})
    assert read_event_texts(chat.add_prompt("Go").path) == [("prompt", "Go")]


@pytest.mark.parametrize("delivery", ["none", "attachment", "row", "taken back"])
def test_claude_prompt_queued_mid_turn_counts_once(chat, delivery):
    queued = {"type": "queue-operation", "operation": "enqueue", "content": "Use pnpm"}
    chat.add_prompt("Go")
    append_rows(chat.path, queued, queued | {"content": '{"task_id": "1"}'})
    if delivery == "attachment":
        attached = {"type": "queued_command", "prompt": "Use pnpm"}
        append_rows(chat.path, {"type": "attachment", "uuid": "a1", "attachment": attached})
    elif delivery == "row":
        chat.add_prompt("Use pnpm")
    elif delivery == "taken back":
        append_rows(chat.path, queued | {"operation": "popAll"})
    expected = ["Go"] if delivery == "taken back" else ["Go", "Use pnpm"]
    assert [event.text for event in read_events(chat.path)] == expected


def test_claude_rewind_drops_messages_and_keeps_actions(chat):
    fork = chat.add_prompt("Start").add_reply("Ready").parent
    chat.add_prompt("Use Redis").write_file("redis.py", "").add_reply("Decision: Redis").add_prompt(
        "And more"
    )
    chat.parent = fork
    chat.add_prompt("Use SQLite")
    assert read_event_texts(chat.path) == [
        ("prompt", "Start"),
        ("reply", "Ready"),
        ("edit", f"{chat.cwd}/redis.py"),
        ("prompt", "Use SQLite"),
    ]


def test_claude_parallel_tool_calls_lose_no_events(chat):
    fork = chat.add_prompt("Start").add_reply("Running both").parent
    chat.add_command("make a").add_reply("One is done")
    chat.parent = fork
    chat.add_command("make b").add_reply("Both are done").add_prompt("Thanks")
    assert len(read_events(chat.path)) == 7


def test_claude_answer_includes_question_options_and_note(chat):
    result = {
        "answers": {"Which store?": "SQLite"},
        "annotations": {"Which store?": {"notes": "In WAL mode"}},
    }
    asked = {"questions": [QUESTION]}
    chat.add_tool_call("AskUserQuestion", asked, result=result)
    chat.add_tool_call(
        "AskUserQuestion", asked, 'User has answered: "Which store?"="Redis". Go on.'
    )
    chat.add_tool_call(
        "AskUserQuestion", asked, "No response", result={"answers": {}, "afkTimeoutMs": 1}
    )
    chat.add_tool_call("AskUserQuestion", asked, "No such tool available", failed=True)
    first, second = read_events(chat.path)
    assert (first.text, first.detail) == ("SQLite\nIn WAL mode", "Which store?")
    assert first.options == (Option("SQLite", "One file"), Option("Redis"))
    assert second.text == "Redis"


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ("To tell you how to proceed, the user said:\nuse pnpm", "use pnpm"),
        ("The user provided the following reason for the rejection:  use pnpm", "use pnpm"),
        ("the user said:\nThe user wants to clarify these questions.\n This means", ""),
        ("STOP what you are doing.", ""),
    ],
)
def test_claude_rejected_tool_calls_yield_rejection_events(chat, output, reason):
    chat.add_tool_call("Bash", {"command": "npm i"}, REJECTION + output, failed=True)
    assert [(e.kind, e.text, e.detail) for e in read_events(chat.path)] == [
        ("rejection", reason, "Bash: npm i")
    ]


def test_claude_plan_status_is_rejected_approved_or_pending(chat):
    chat.add_tool_call("ExitPlanMode", {"plan": "A"}, REJECTION, failed=True)
    chat.add_tool_call("ExitPlanMode", {"plan": "B"}, result={"plan": "B, edited"})
    call = {"type": "tool_use", "id": "t1", "name": "ExitPlanMode", "input": {"plan": "C"}}
    chat.add_record("assistant", [call])
    plans = [(e.text, e.status) for e in read_events(chat.path, "plan")]
    assert plans == [("A", "rejected"), ("B, edited", "ok"), ("C", "pending")]


def test_claude_task_list_keeps_only_final_state(chat):
    for todos in (
        {"a": "pending", "b": "pending", "c": "pending"},
        {"a": "completed", "b": "in_progress"},
    ):
        chat.add_tool_call(
            "TodoWrite", {"todos": [{"content": c, "status": s} for c, s in todos.items()]}
        )
    for key in "12":
        chat.add_tool_call("TaskCreate", {"subject": f"task {key}"}, result={"task": {"id": key}})
    chat.add_tool_call(
        "TaskUpdate", {"taskId": "1", "status": "completed"}, result={"success": False}
    )
    chat.add_tool_call("TaskUpdate", {"taskId": "2", "status": "deleted"}, result={"success": True})
    todos = {event.text: event.status for event in read_events(chat.path)}
    assert todos == {"a": "ok", "b": "pending", "task 1": "pending"}


def test_claude_edit_events_include_only_relevant_edits(chat, home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "config"))
    for path in (home / "config/plans/a.md", "/Users/dev/.claude/CLAUDE.md"):
        chat.add_tool_call("Write", {"file_path": str(path)})
    chat.add_tool_call("Edit", {"file_path": "/shop/failed.py"}, "String not found", failed=True)
    chat.add_tool_call("Edit", {"file_path": "/shop/.claude/settings.json"})
    chat.add_tool_call("NotebookEdit", {"notebook_path": "/shop/a.ipynb"})
    diff = {"bashEditDiff": {"changedFiles": ["src/b.py"]}}
    chat.add_tool_call("Bash", {"command": "sed -i s/a/b/ src/b.py"}, "", result=diff)
    assert [event.text for event in read_events(chat.path, "edit")] == [
        "/shop/.claude/settings.json",
        "/shop/a.ipynb",
        f"{chat.cwd}/src/b.py",
    ]
    assert read_events(chat.path, "command")[0].status == "ok"


def test_claude_recaps_errors_and_titles_are_parsed(chat):
    synthetic = {"model": "<synthetic>", "content": build_text_blocks("No response requested.")}
    chat.add_record("assistant", None, message=synthetic)
    chat.add_record("assistant", build_text_blocks("API Error: 529"), isApiErrorMessage=True)
    append_rows(
        chat.path,
        {"type": "system", "subtype": "away_summary", "uuid": "s1", "content": "Next: ship."},
        {"type": "summary", "summary": "Another session"},
        {"type": "ai-title", "aiTitle": "Guessed"},
    )
    assert read_event_texts(chat.path) == [("error", "API Error: 529"), ("recap", "Next: ship.")]
    assert read_session(chat.path).title == "Guessed"
    named = {"type": "custom-title", "customTitle": "Mine"}
    append_rows(chat.path, named, {"type": "ai-title", "aiTitle": "Guessed"})
    assert read_session(chat.path).title == "Mine"


def test_claude_user_shell_command_is_not_attributed_to_agent(tmp_path):
    transcript = Transcript(tmp_path).add_prompt("Add retries").add_reply("Added retries.")
    transcript.add_prompt("<bash-input>pytest</bash-input>")
    transcript.add_prompt("<bash-stdout>== 1 failed, 3 passed in 0.1s ==</bash-stdout>")
    drafted = draft_session(read_session(transcript.path))
    assert (drafted.ended, drafted.context) == (
        "done",
        "The last test run was `pytest`, which failed.",
    )


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("<tool_use_error>Sibling tool call errored</tool_use_error>", "rejected"),
        ("Permission to use Bash with command pytest has been denied.", "rejected"),
        ("Exit code 137\n[Request interrupted by user for tool use]", "pending"),
    ],
)
def test_claude_unfinished_command_is_not_marked_failed(tmp_path, output, status):
    transcript = Transcript(tmp_path).add_tool_call(
        "Bash", {"command": "pytest"}, output, failed=True
    )
    assert [event.status for event in read_session(transcript.path).events] == [status]
