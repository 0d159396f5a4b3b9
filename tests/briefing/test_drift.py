"""Drift warnings after a session that made two commits on the branch `cart`."""

import pytest

from passdown.briefing.warnings import get_branch_state
from passdown.repo.checkout import find_checkout
from tests.handoff.support import NOW, get_orientation, make_segment, write_note
from tests.support import Repo


@pytest.fixture
def cart(repo, vault):
    repo.run_git("switch", "-qc", "cart")
    repo.commit_files({"cart.py": "1"})
    repo.commit_files({"cart.py": "2"})
    write_note(make_segment(ago=-3600))


def get_warning_texts():
    return [flag.text for flag in get_orientation(NOW + 3600).flags]


def test_drift_does_not_report_forked_branch_as_merged(repo, cart):
    repo.run_git("switch", "-qc", "next")
    assert get_warning_texts() == []


def test_drift_does_not_report_renamed_branch_as_merged(repo, cart):
    repo.run_git("branch", "-m", "basket")
    assert get_warning_texts() == []


def test_drift_does_not_report_branch_without_commits_as_merged(repo, vault):
    repo.run_git("switch", "-qc", "cart")
    write_note(make_segment())
    repo.run_git("switch", "-q", "main")
    assert get_warning_texts() == []


def test_drift_does_not_report_remote_branch_as_gone(repo, cart, tmp_path, monkeypatch):
    repo.run_git("clone", "-q", "-b", "main", ".", tmp_path / "second")
    monkeypatch.chdir(tmp_path / "second")
    assert get_warning_texts() == []
    Repo(tmp_path / "second").run_git("branch", "-qdr", "origin/cart")
    assert get_warning_texts() == ["the last session's branch cart is gone"]


def test_drift_reports_merge_from_later_branch(repo, vault):
    repo.run_git("switch", "-qc", "cart")
    repo.commit_files({"cart.py": "1"})
    write_note(make_segment())
    repo.run_git("switch", "-q", "main")
    repo.run_git("merge", "-q", "cart")
    repo.run_git("switch", "-qc", "next")
    assert "the last session's branch cart is merged" in get_warning_texts()


def test_drift_does_not_count_rebased_commits(repo, cart):
    repo.run_git("switch", "-q", "main")
    repo.commit_files({"other.py": ""})
    repo.run_git("rebase", "-q", "main", "cart")
    assert get_warning_texts() == ["1 commit since the last note"]


def test_drift_reports_discarded_commits(repo, cart):
    repo.run_git("reset", "-q", "--hard", "main")
    assert get_warning_texts() == ["the branch lacks 2 commits that it had at the last note"]


def test_get_branch_state_of_redacted_name_is_unknown(repo):
    checkout = find_checkout(repo.root)
    assert get_branch_state(checkout, "fix/deleted") == "gone"
    assert get_branch_state(checkout, "fix/[redacted]") == ""
