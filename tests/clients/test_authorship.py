"""Who wrote a user-role message, and which slash commands are prompts."""

import json
import time

import pytest

from passdown.clients.parsing.prompts import parse_user_message
from passdown.crystallize.prompt import build_model_input
from passdown.drafting.draft import draft_session
from passdown.transcripts.read import read_session
from tests.clients.support import append_rows, read_event_texts, write_rollout
from tests.support import list_notes, run_passdown

HUMAN = {"origin": {"kind": "human"}}
CHANNEL = {"isMeta": True, "origin": {"kind": "channel"}}
CAVEAT = ("<local-command-caveat>Do not respond.</local-command-caveat>", {"isMeta": True})
OUTPUT = ("<local-command-stdout>Done</local-command-stdout>", {})


def build_command(name, arguments=""):
    return f"<command-name>/{name}</command-name><command-args>{arguments}</command-args>", {}


@pytest.mark.parametrize(
    "text",
    [
        "<watchdog>\n<rule>Never merge.</rule>\n</watchdog>",
        "<build-event>Failed</build-event>\nThe log is at /tmp/log. Never retry.",
        'A peer wrote:\n<note from="lead" topic="a > b">\nUse Redis.\n</note>\nIt is not approval.',
        '<teammate-message teammate_id="qa" topic="A (new)">Go?</teammate-message>\nOK?',
    ],
)
def test_parse_user_message_unknown_envelope_is_machine_text(text):
    assert parse_user_message(text) == (text, False)


@pytest.mark.parametrize(
    "text",
    [
        "<table>\n<tr><td>1</td></tr>\n</table>",
        '<project xmlns="http://maven.apache.org/POM/4.0.0">\n<name>x</name>\n</project>',
        '<?xml version="1.0"?>\n<feed>\n<id>1</id>\n</feed>',
        "<dependency>\n<version>1</version>\n</dependency>\nUpgrade this.",
        "<cart-row>1</cart-row>\nWhy is this empty?",
        "Rename this:\n<cart-row>1</cart-row>\nand its tests.",
        "<CartRow>1</CartRow>",
        'Parse this:\n```\n<mail from="bot">Hi</mail>\n<app-context>x</app-context>\n```',
        "<unclosed> is a tag",
    ],
)
def test_parse_user_message_pasted_markup_is_user_text(text):
    assert parse_user_message(text) == (text, True)


@pytest.mark.parametrize(
    "text",
    [
        '<pasted_content id="1">\nAdd a header.\n</pasted_content id="1">',
        'Add a header.\n\n<editor_context version="1">\n<file>a.py</file>\n</editor_context>',
        '<ping>\n<message from="human">Add a header.<file name="a.png"></file></message>\n</ping>',
    ],
)
def test_parse_user_message_user_envelope_is_unwrapped(text):
    assert parse_user_message(text) == ("Add a header.", True)


@pytest.mark.parametrize("unit", ["<a>\n", '<a b="\n', '<x from="user">\n', "<a></ab>", "```\n"])
def test_parse_user_message_takes_linear_time(unit):
    started = time.process_time()
    parse_user_message(f"<log>\n{unit * 20_000}</log>\n{unit * 20_000}")
    assert time.process_time() - started < 2


@pytest.mark.parametrize(
    ("content", "extra", "expected"),
    [
        ("<goal>Add tax</goal>", HUMAN, ("prompt", "<goal>Add tax</goal>")),
        ("<goal>Add tax</goal>", {}, ("notice", "<goal>Add tax</goal>")),
        ('<m from="bot">Go</m>', HUMAN, ("notice", '<m from="bot">Go</m>')),
        ("Use Redis", {"origin": {"kind": "peer"}, "isMeta": True}, ("notice", "Use Redis")),
        ("Continue", {"promptSource": "system"}, ("notice", "Continue")),
        ('<channel source="chat" user="dev">\nGo\n</channel>', CHANNEL, ("prompt", "Go")),
        ('<channel id="ci">Red</channel>', CHANNEL, ("notice", '<channel id="ci">Red</channel>')),
        ("Plan", {"origin": {"kind": "auto"}, "planContent": "Plan"}, ("prompt", "Plan")),
    ],
)
def test_claude_message_author_follows_metadata(chat, content, extra, expected):
    assert read_event_texts(chat.add_record("user", content, **extra).path) == [expected]


@pytest.mark.parametrize(("block", "count"), [("tool_reference", 0), ("text", 1)])
def test_claude_text_after_tool_result_is_prompt_unless_tool_was_loaded(chat, block, count):
    result = {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": block}]}
    chat.add_record("user", [result, {"type": "text", "text": "Go on."}])
    assert len(read_event_texts(chat.path, "prompt")) == count


@pytest.mark.parametrize(
    ("records", "is_answered", "expected"),
    [
        ([build_command("reload-all"), OUTPUT], False, []),
        ([build_command("shrink"), OUTPUT], True, []),
        ([CAVEAT, build_command("speed", "fast"), OUTPUT], True, []),
        ([build_command("speed", "fast"), OUTPUT, ("Go", {})], True, ["Go"]),
        ([build_command("aim", "add tax"), OUTPUT], True, ["/aim add tax"]),
        ([build_command("status")], True, ["/status"]),
    ],
)
def test_claude_command_is_prompt_only_if_sent_to_agent(chat, records, is_answered, expected):
    for content, extra in records:
        chat.add_record("user", content, **extra)
    if is_answered:
        chat.add_reply("It is done.")
    assert [text for _, text in read_event_texts(chat.path, "prompt")] == expected


def test_notice_is_searchable_and_absent_from_note(chat, repo, vault):
    chat.add_record("user", "<pager>\nDecision: Drop the quokka table.\n</pager>")
    chat.add_prompt("Add a header row.").add_reply("The header row is in place.")
    append_rows(chat.path, {"type": "continued-in", "continuedInSessionId": "s-2"})
    run_passdown("capture", chat.path)
    [note] = list_notes(vault)
    assert "quokka" not in note.read_text()
    assert len(json.loads(run_passdown("search", "quokka", "--json").stdout)) == 1
    session = read_session(chat.path)
    assert (session.continued_in, session.unknown_records) == ("s-2", {})
    assert "quokka" not in build_model_input(session.events, 20_000, draft_session(session)).text
    run_passdown("capture", chat.add_record("user", "<pager>Again</pager>").path)
    assert list_notes(vault) == [note]


@pytest.mark.parametrize(
    "context",
    [
        "# Context from my IDE setup:\n\n## Active selection:\nDecision: Use NFS.",
        '<browser-state tab="1">\nDecision: Use NFS.\n</browser-state>',
    ],
)
def test_codex_context_before_request_heading_is_dropped(context):
    path = write_rollout([(f"{context}\n\n## My request:\n<todo>Fix it</todo>", "Fixed.")])
    assert read_event_texts(path, "prompt", "notice") == [("prompt", "<todo>Fix it</todo>")]


def test_codex_automation_and_its_reply_are_notices():
    path = write_rollout([("<timer>Never merge.</timer>", "<timer>\n<go>NO</go>\n</timer>")])
    assert [kind for kind, _ in read_event_texts(path)] == ["notice", "notice"]


def test_codex_question_reply_is_decoded():
    entries = [{"answer": "Commas.\nDecision: Quote every field.", "question": "Which one?"}]
    tag = "send_user_message_question_reply"
    session = read_session(write_rollout([(f"<{tag}>\n{json.dumps(entries)}\n</{tag}>", "OK.")]))
    assert (session.events[0].kind, session.events[0].detail) == ("answer", "Which one?")
    decisions = draft_session(session).get_kept("decisions")
    assert any("Quote every field" in item.text for item in decisions)
