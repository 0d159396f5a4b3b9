import os
import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def programs(home, tmp_path, monkeypatch):
    """A PATH with no client on it, whatever this machine has."""
    directory = tmp_path / "programs"
    directory.mkdir()
    (directory / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), str(directory)]))
    return directory


@pytest.fixture
def settings(home):
    """Where Claude Code's settings go; its directory exists."""
    (home / ".claude").mkdir()
    return home / ".claude/settings.json"
