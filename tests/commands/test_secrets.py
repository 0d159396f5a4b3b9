"""No secret and no private span reaches a file that we write, a command's output or a screen."""

import time

import pytest

from passdown.review.opening import open_review
from passdown.workspace import open_workspace
from passdown_tui.screens.review.screen import ReviewScreen
from passdown_tui.screens.search import SearchScreen
from tests.redact.secrets import generate_secrets
from tests.screens.start.support import run_start_screen
from tests.screens.support import run_screen
from tests.support import (
    Transcript,
    invoke_hook,
    read_stored_bytes,
    run_passdown,
    wait_for_worker,
    write_settings,
)

SECRETS = [*generate_secrets(), ("<private>the zebra plan</private>", "zebra")]
NON_SECRETS = ("3f786850e387550fdab836ed7e6dc881de23001b", "src/app/[id]/Page_2x.tsx")


def find_leaked_secrets(data):
    return [text for text, value in SECRETS if value.splitlines()[0].encode() in data]


@pytest.fixture
def session(repo, vault):
    session = Transcript(repo.root)
    for number, (text, _) in enumerate(SECRETS):
        session.add_prompt(f"Decision: Step {number} uses {text}")
        session.add_command(f"deploy {text}", text, failed=True)
        session.add_reply(f"Follow-up: Rotate {number} {text}")
    all_secrets = "\n".join(text for text, _ in SECRETS)
    return session.write_file("a.py", "1").add_reply(
        f"Decision: Keep {' and '.join(NON_SECRETS)}\n\n{all_secrets}"
    )


def test_files_and_command_output_contain_no_secret(session, repo, vault):
    assert len(SECRETS) > 40
    write_settings("[capture]\ndry_run = true")
    invoke_hook("end", session.build_payload())
    wait_for_worker()
    write_settings("")
    run_passdown("init")
    commands = [
        ["capture", session.path, "--dry-run", "--json"],
        ["capture", session.path],
        ["checkpoint", "--transcript", session.path, "--yes"],
        ["todo", "add", SECRETS[0][0]],
        *(["status", "--json"], ["brief"], ["search", "rotate"], ["log"], ["why", "a.py"]),
    ]
    printed = "".join(run_passdown(*command).stdout for command in commands)
    history = repo.run_git("log", "-p")
    stored = read_stored_bytes(vault, repo.root)
    assert "Rotate 0" in history
    assert find_leaked_secrets(printed.encode() + history.encode() + stored) == []
    assert all(text in printed and text.encode() in stored for text in NON_SECRETS)


async def test_review_screen_shows_no_secret(session):
    workspace = open_workspace()
    review = open_review(workspace, str(session.path))
    async with run_screen(ReviewScreen(workspace, [review]), size=(200, 200)) as user:
        displayed = user.screen
        await user.press_keys("p")
        displayed += user.screen
    assert displayed.count("redacted") > 40
    assert find_leaked_secrets(displayed.encode() + read_stored_bytes()) == []


async def test_start_screen_shows_no_secret(session):
    run_passdown("capture", session.path)
    async with run_start_screen(size=(200, 200), clock=time.time) as user:
        displayed = user.screen
        for keys in (["i"], ["escape", "b"], ["escape", "w"], ["escape", "tab", "enter"]):
            await user.press_keys(*keys)
            displayed += user.screen
    assert displayed.count("redacted") > 40
    assert find_leaked_secrets(displayed.encode() + read_stored_bytes()) == []


async def test_search_screen_shows_no_secret(session):
    run_passdown("capture", session.path)
    async with run_screen(SearchScreen(), size=(200, 200)) as user:
        await user.type_text("rotate")
        displayed = user.screen
        await user.press_keys("enter")
        displayed += user.screen
        await user.press_keys("escape", "ctrl+u")
        await user.type_text("zebra")
        assert "Nothing was found" in user.screen
    assert displayed.count("redacted") > 40
    assert find_leaked_secrets(displayed.encode() + read_stored_bytes()) == []
