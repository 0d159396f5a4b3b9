"""Fuzz tests: seeded bursts of keys, clicks and resizes, over text that looks like markup."""

import asyncio
import random

import pytest
from textual import events
from textual.geometry import Size
from textual.keys import key_to_character

from passdown.documents.note import read_note
from passdown.model import ITEM_KINDS, Item
from passdown.review.storage import delete_review
from tests.screens.review.support import DemoProject
from tests.screens.start.support import (
    REPO_FILES,
    install_stub,
    make_follow_up,
    run_start_screen,
    write_sample_notes,
    write_session_note,
)
from tests.support import list_notes

UNUSUAL_TEXTS = [
    "[/x] [b]bold",
    "\x1b[31mred\x1b]0;t\x07",
    "日本語のテキスト 👩‍👩‍👧 é",
    "w" * 300,
    "$x \\[ {0} `",
]
SIZES = [(60, 16), (80, 24), (100, 30), (200, 60), (20, 5), (1, 1)]
MOVE_KEYS = ["j", "k", "down", "down", "down", "up", "tab", "shift+tab", "end", "home", "pagedown"]
COMMON_KEYS = [
    *MOVE_KEYS,
    *MOVE_KEYS,
    *["escape"] * 8,
    *["space"] * 4,
    "backspace",
    "question_mark",
    "ctrl+p",
]
START_KEYS = [*COMMON_KEYS, *"adxueinbwtoO1", "enter", "enter", "slash", "exclamation_mark"]
REVIEW_KEYS = [*COMMON_KEYS, *"aadxuUeJKKfcpimhsrgoH13", "enter", "enter", "enter", "ctrl+j"]
SEEDS, BURST_COUNT = range(2), 25


@pytest.fixture(autouse=True)
def stub_programs(no_debounce, monkeypatch):
    monkeypatch.setattr("passdown_tui.app.DEBOUNCE_SECONDS", 0.03)
    monkeypatch.setenv("VISUAL", "true")
    install_stub("claude", "exit 1", monkeypatch)
    install_stub("xdg-open", "", monkeypatch)


async def send_random_input(user, rng, keys, bursts):
    """Send random bursts of input. Return how many remain if the screen closed early."""
    app = user.app
    while bursts and not app._exit:
        bursts -= 1
        if (kind := rng.random()) < 0.1:
            for size in map(Size._make, rng.choices(SIZES, k=2)):
                app.post_message(events.Resize(size, size))
                await asyncio.sleep(0.01)
        elif kind < 0.2:
            offset = rng.randrange(app.size.width), rng.randrange(app.size.height)
            await user.pilot.click(offset=offset, times=rng.choice([1, 2]))
        for key in rng.choices(keys, k=rng.randint(1, 6)):
            app.post_message(events.Key(key, key_to_character(key)))
            if rng.random() < 0.15:
                app.post_message(events.Paste(rng.choice(UNUSUAL_TEXTS)))
        await user.wait_until_idle()
    return bursts


@pytest.mark.parametrize("seed", SEEDS)
async def test_start_screen_random_input_loses_no_item(repo, vault, seed):
    repo.run_git("switch", "-qc", "fix/日本語]/{b}$x")
    repo.commit_files(REPO_FILES)
    write_sample_notes()
    items = {
        kind: tuple(Item(f"{kind} {x}") for x in UNUSUAL_TEXTS)
        for kind in ("decisions", "questions")
    }
    write_session_note(
        " ".join(["An", "odd", *UNUSUAL_TEXTS]),
        1,
        files=UNUSUAL_TEXTS,
        follow_ups=tuple(map(make_follow_up, UNUSUAL_TEXTS)),
        **items,
    )

    def count_items():
        return {
            p: [len(read_note(p).draft.get_items(k)) for k in ITEM_KINDS] for p in list_notes(vault)
        }

    before, rng, bursts = count_items(), random.Random(seed), BURST_COUNT
    while bursts:
        async with run_start_screen() as user:
            bursts = await send_random_input(user, rng, START_KEYS, bursts)
    after = count_items()
    assert all(a >= b for path in before for a, b in zip(after[path], before[path], strict=True))


@pytest.mark.parametrize("seed", SEEDS)
async def test_review_random_input_writes_displayed_draft(home, monkeypatch, seed):
    project = DemoProject(home)
    monkeypatch.chdir(project.root)
    for text in UNUSUAL_TEXTS:
        project.write_file(text[:100].replace("/x", "x"), text)
    review = project.create_review(
        title=" ".join(UNUSUAL_TEXTS[::2]), insights=tuple(map(Item, UNUSUAL_TEXTS[2:]))
    )
    async with project.run_review_screen(review) as user:
        screen = user.app.screen
        await send_random_input(user, random.Random(seed), REVIEW_KEYS, BURST_COUNT)
        while len(user.app.screen_stack) > 1 and not user.app._exit:
            await user.press_keys("escape")
        shown = screen.state.draft
        await user.press_keys("q")
    for kind in ITEM_KINDS:
        assert project.get_item_texts(kind) == [item.text for item in shown.get_kept(kind)]
    assert project.note.draft.summary == shown.summary


@pytest.mark.parametrize("seed", SEEDS)
async def test_review_random_input_with_saves_writes_one_note(home, monkeypatch, seed):
    project = DemoProject(home)
    monkeypatch.chdir(project.root)
    failing_hook = project.write_script(".git/hooks/pre-commit", "exit 1")
    delete_review(project.open_captured_review())
    rng = random.Random(seed)
    async with run_start_screen() as user:
        await user.press_keys("r")
        await send_random_input(user, rng, [*REVIEW_KEYS, *["ctrl+s"] * 5], BURST_COUNT)
        failing_hook.unlink()
        await send_random_input(user, rng, [*REVIEW_KEYS, "ctrl+s", "w", "q"], BURST_COUNT // 3)
    assert project.note.header.title
    assert not project.run_git("diff", "--cached", "--name-only")
