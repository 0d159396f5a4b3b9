"""Closure writes UTF-8 to files, git and the screen, whatever the locale says."""

import json
import subprocess
import sys

import pytest

from passdown.repo.checkout import find_checkout
from passdown.repo.commit import commit_paths
from tests.closure.support import create_finished_session, list_subjects
from tests.support import run_passdown

TEXT = "Rename the café to 日本"


@pytest.fixture(autouse=True)
def _ascii_locale(monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)


def test_checkpoint_in_ascii_locale_commits_without_archiving_committed_text(repo):
    repo.commit_files({"CLAUDE_RESUME.md": f"## Last Activity\n{TEXT}\n"})
    create_finished_session(repo)
    run_passdown("checkpoint", "--yes", "--draft", "-", stdin=json.dumps({"title": TEXT}))
    assert list_subjects(repo)[1].endswith(f"session: {TEXT}")
    assert TEXT in (repo.root / "CLAUDE_RESUME.md").read_text()
    assert not (repo.root / "archives").exists()


def test_commit_message_in_ascii_locale_accepts_undecodable_name(repo):
    repo.write_file("new.txt", "x")
    name = "café".encode().decode("ascii", "surrogateescape")
    commit_paths(find_checkout(repo.root), ["new.txt"], f"Hand-off for {name}")
    assert list_subjects(repo)[0] == "Hand-off for café"


def test_diff_in_ascii_locale_keeps_non_ascii_text(repo):
    repo.write_file("new.txt", TEXT)
    code = (
        "from pathlib import Path;"
        "from passdown.repo.contents import format_diff_preview;"
        "from passdown.repo.history import read_file_diff;"
        "from passdown.repo.checkout import find_checkout;"
        "diff = read_file_diff(find_checkout(Path.cwd()), 'new.txt', new=True);"
        "print(ascii(format_diff_preview(diff)))"
    )
    assert ascii(f"+{TEXT}")[1:-1] in subprocess.check_output(
        [sys.executable, "-c", code], text=True
    )
