"""What the real clients write for a rewind, a subagent, a failed turn and `/background`."""

import subprocess
import time

import pytest

from passdown.clients.locate import iter_transcripts
from passdown.documents.note import read_note
from passdown.drafting.draft import draft_session
from passdown.transcripts.read import read_session
from tests.e2e.mock_model import Turn
from tests.e2e.support import open_start_screen
from tests.support import list_notes, wait_for_worker, wait_until

pytestmark = pytest.mark.clients

RETAINED, REWOUND, REPLACEMENT = (
    "Keep prices in integer cents",
    "Store the carts in MongoDB",
    "Put orders into Postgres tables",
)


def run_session_with_rewind(codex, terminal):
    codex.send_prompt(terminal, "Add prices.", f"Prices are in.\n\nDecision: {RETAINED}")
    codex.send_prompt(terminal, "Add carts.", f"Carts are in.\n\nDecision: {REWOUND}")
    for key in ("Escape", "Escape", "Enter"):
        time.sleep(1)  # Codex reads keys that arrive together as an escape sequence.
        terminal.press_key(key)
    terminal.wait_for(r"(?s)\A(?!.*Carts are in).*› Add carts\.")
    terminal.press_key("C-u", until="Ask Codex")
    codex.send_prompt(terminal, "Add orders.", f"Orders are in.\n\nDecision: {REPLACEMENT}")


def assert_rewind_is_applied(vault):
    notes = map(read_note, list_notes(vault))
    decisions = [item.text.rstrip(".") for note in notes for item in note.draft.decisions]
    assert sorted(decisions) == [RETAINED, REPLACEMENT]


def test_hooks_after_codex_rewind_omit_rewound_turn(codex, vault):
    codex.set_up()
    terminal = codex.open_terminal()
    run_session_with_rewind(codex, terminal)
    codex.quit_client(terminal)
    wait_until(lambda: any(REPLACEMENT in note.read_text() for note in list_notes(vault)))
    wait_for_worker()
    assert_rewind_is_applied(vault)


@pytest.mark.parametrize("hooks", [True, False], ids=["hooks", "no hooks"])
def test_launcher_after_codex_rewind_reviews_whole_thread(codex, vault, hooks):
    if hooks:
        codex.set_up()
    terminal = open_start_screen(codex)
    terminal.press_key("s")
    codex.wait_until_ready(terminal)
    run_session_with_rewind(codex, terminal)
    codex.quit_client(terminal, until=rf"(?s)\A(?=.*{RETAINED})(?=.*{REPLACEMENT})(?=.*Save)")
    terminal.press_key("C-s", until=r"\[exited 0\]")
    wait_for_worker()
    assert_rewind_is_applied(vault)
    assert len(list_notes(vault)) == 2  # The other one holds the earlier follow-up.


def test_codex_subagent_edit_is_read_with_parent(codex, repo):
    def build_call(name, **arguments):
        return ({"name": name, "namespace": "collaboration", "input": arguments},)

    write = codex.build_write_turn("tax.py", "RATE = 0\n")
    child = r"\A(?!.*Delegate the tax)"
    codex.queue_replies(
        Turn(calls=write.calls, when=child),
        Turn("The module is written.", when=child),
        Turn(
            calls=build_call(
                "spawn_agent", task_name="tax", message="Write tax.py.", fork_turns="none"
            )
        ),
        Turn(calls=build_call("wait_agent", timeout_ms=30000)),
        "The tax module is in place.",
    )
    codex.run_headless("exec", "Delegate the tax module.")
    [session] = [each for each in map(read_session, iter_transcripts()) if not each.subagent]
    edits = [(event.text, event.subagent) for event in session.events if event.kind == "edit"]
    assert edits == [(str(repo.root / "tax.py"), True)]
    assert not session.unknown_records


def test_codex_turn_refused_by_api_ends_blocked(codex):
    codex.queue_replies(Turn("The request is too large.", status=400))
    subprocess.run(["codex", "exec", "Add prices."], input=b"", capture_output=True, timeout=120)
    [session] = map(read_session, iter_transcripts())
    assert draft_session(session).ended == "blocked"


def test_launcher_opens_no_review_for_claude_session_in_background(claude):
    claude.set_up()
    terminal = open_start_screen(claude)
    terminal.press_key("s")
    claude.wait_until_ready(terminal)
    claude.send_prompt(terminal, "Add prices.", f"Prices are in.\n\nDecision: {RETAINED}")
    terminal.submit_text("/background", until=r"(?s)continues in the background.*\[exited 0\]")
