"""A commit-msg hook that has rules for the subject."""

import pytest

from passdown.capture.pipeline import capture_now, open_transcript
from passdown.documents.note import read_note
from tests.closure.support import (
    LiveSession,
    close_review,
    create_finished_session,
    enable_hand_off,
    list_subjects,
    read_git_status,
    run_checkpoint,
    write_script,
)
from tests.support import Repo, run_passdown

CONVENTIONAL = "^(feat|fix|chore): [a-z]"


def require_subject(repo, pattern, directory=".git/hooks"):
    write_script(repo, f"{directory}/commit-msg", f"head -1 $1 | grep -qE '{pattern}'")


@pytest.mark.parametrize(
    ("pattern", "message", "subject"),
    [
        (".", "feat: retry", "Session closure: "),
        (CONVENTIONAL, "feat: retry", "chore: session closure "),
        ("SHOP-[0-9]+$", "Retry SHOP-12", "Retry SHOP-12"),
    ],
)
def test_hand_off_commit_falls_back_to_subject_accepted_by_hook(repo, pattern, message, subject):
    enable_hand_off(repo)
    repo.run_git("config", "core.hooksPath", ".git/shared")
    require_subject(repo, pattern, ".git/shared")
    session, other = create_finished_session(repo), LiveSession(repo.root)
    report = close_review(session.open_review(message=message))

    assert (report.has_failed, read_git_status(repo)) == (False, "")
    assert list_subjects(repo)[0].startswith(subject)
    assert list_subjects(repo)[0] in report.results[-1].text
    assert "since the last note" not in run_passdown("status").stdout
    note = read_note(capture_now(open_transcript(other.add_final_reply().path)).note)
    assert (note.header.commits, note.files) == ((), ())


def test_vault_commit_falls_back_to_subject_accepted_by_hook(repo, vault):
    vault.rmdir()
    notes = Repo.create_repo(vault)
    require_subject(notes, CONVENTIONAL)
    create_finished_session(repo)
    run_checkpoint("--yes")
    assert list_subjects(notes)[0].startswith("chore: session closure ")


def test_checkpoint_with_refused_vault_repository_shows_git_message(repo, vault):
    vault.rmdir()
    Repo.create_repo(vault).run_git("config", "core.repositoryformatversion", "99")
    create_finished_session(repo)
    output = " ".join(run_checkpoint("--yes").stdout.split())
    assert "uncommitted in the vault" in output
    assert "repo version" in output


def test_hook_rejecting_all_fallbacks_fails_until_user_gives_message(repo):
    enable_hand_off(repo)
    require_subject(repo, "^SHOP-")
    LiveSession(repo.root).add_final_reply()
    assert "Hand-off commit refused" in run_checkpoint("--yes", status=1).stdout
    assert len(list_subjects(repo)) == 1
    run_checkpoint("--yes", "--message", "SHOP-12 Hand off")
    assert (list_subjects(repo)[0], read_git_status(repo)) == ("SHOP-12 Hand off", "")


def test_failed_commit_without_message_hook_is_not_retried(repo):
    enable_hand_off(repo)
    write_script(repo, ".git/hooks/pre-commit", "echo ran >> .git/runs; exit 1")
    assert close_review(LiveSession(repo.root).add_final_reply().open_review()).has_failed
    assert (repo.root / ".git/runs").read_text() == "ran\n"
