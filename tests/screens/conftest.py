import os
import time
from pathlib import Path

import pytest

from tests.screens.support import REGULAR_SIZE, SMALL_SIZE

# Read at import time, because each test runs with an isolated environment.
UPDATE_SNAPSHOTS = os.environ.get("UPDATE_SNAPSHOTS") == "1"
SVG_DIRECTORY = os.environ.get("SNAPSHOT_PICTURES")
SNAPSHOT_DIRECTORY = Path(__file__).parent / "snapshots"


@pytest.fixture(autouse=True)
def utc_timezone(home):
    time.tzset()


@pytest.fixture(autouse=True)
def no_debounce(monkeypatch):
    monkeypatch.setattr("passdown_tui.app.DEBOUNCE_SECONDS", 0)


@pytest.fixture
def snapshot():
    """`await snapshot(user, "name")` compares the screen at both sizes with its golden text.

    UPDATE_SNAPSHOTS=1 writes the golden files. SNAPSHOT_PICTURES=DIR also saves each as an SVG.
    """

    async def compare_snapshot(user, name, sizes=(REGULAR_SIZE, SMALL_SIZE)):
        original_size = tuple(user.app.size)
        for width, height in sizes:
            await user.resize_terminal((width, height))
            golden = SNAPSHOT_DIRECTORY / f"{name}-{width}x{height}.txt"
            if SVG_DIRECTORY:
                Path(SVG_DIRECTORY).mkdir(parents=True, exist_ok=True)
                Path(SVG_DIRECTORY, f"{golden.stem}.svg").write_text(user.app.export_screenshot())
            if UPDATE_SNAPSHOTS:
                SNAPSHOT_DIRECTORY.mkdir(exist_ok=True)
                golden.write_text(user.screen)
            assert user.screen == golden.read_text(), "UPDATE_SNAPSHOTS=1 accepts the change"
        await user.resize_terminal(original_size)

    return compare_snapshot
