"""A checkpoint that is rerun after a failed commit completes the same note."""

import shutil

import pytest

from passdown.capture.pipeline import capture_now, open_transcript
from passdown.review import current_session
from passdown.review.storage import suspend_review
from passdown.system.locations import get_segment_directory
from passdown_tui.cli import main
from tests.closure.support import (
    HAND_OFF_PATHS,
    close_review,
    create_finished_session,
    enable_hand_off,
    list_commit_files,
    list_subjects,
    read_git_status,
    read_newest_note,
    run_checkpoint,
    run_in_child,
    write_script,
)
from tests.support import list_notes, run_passdown


@pytest.fixture(autouse=True)
def _lint_hook(repo):
    enable_hand_off(repo)
    write_script(repo, ".git/hooks/pre-commit", "! grep -q 3 queue.py")


def create_failed_checkpoint(repo, **options):
    session = create_finished_session(repo, **options)
    run_checkpoint("--yes", status=1)
    return session.add_command("passdown checkpoint --yes", "refused", failed=True)


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("asked", [False, True])
def test_retry_adds_fix_to_same_note_and_commit(repo, vault, recorded, asked):
    repo.write_file("mine.py", "")
    session = create_failed_checkpoint(repo, recorded=recorded)
    if asked:
        session.add_reply("Shall I mend it?").add_prompt("Yes, mend the lint error.")
    session.write_file("queue.py", "RETRIES = 2\n").write_file("lint.toml", "")
    session.add_reply("The linter is content.\nInsight: The linter forbids three retries.")
    run_checkpoint("--yes")

    note = read_newest_note(vault)
    assert list_subjects(repo)[1].endswith("session: Add retries to the queue")
    assert (list_commit_files(repo, "HEAD~"), read_git_status(repo)) == (
        ["lint.toml", "queue.py"],
        "? mine.py",
    )
    assert note.header.commits == (repo.run_git("rev-parse", "HEAD~")[:10],)
    assert (note.files, note.header.files_touched) == (("lint.toml", "queue.py"), 2)
    assert "forbids three" in note.draft.insights[0].text
    assert ("linter is content" in note.draft.summary) == asked
    assert "Postgres" in (repo.root / HAND_OFF_PATHS[0]).read_text()
    run_passdown("check", *list_notes(vault), HAND_OFF_PATHS[0])

    shutil.rmtree(get_segment_directory())  # The note itself records its last record.
    capture_now(open_transcript(session.path))
    assert len(list_notes(vault)) == 1


def test_retry_excludes_user_file_even_if_fix_edits_it(repo):
    repo.write_file("mine.py", "mine\n")
    create_failed_checkpoint(repo).write_file("queue.py", "").write_file(
        "mine.py", "mine, mended\n"
    )
    run_checkpoint("--yes")
    assert read_git_status(repo) == "? mine.py"


def run_checkpoint_after_timeout():
    current_session._RETRY_WINDOW_SECONDS = 0
    return main(["checkpoint", "--yes"])


def test_prompt_after_retry_window_gets_new_note(repo, vault):
    create_failed_checkpoint(repo).add_prompt("Now drop the retries.").write_file(
        "queue.py", ""
    ).add_reply("Dropped.")
    assert run_in_child(run_checkpoint_after_timeout) == 0
    assert len(list_notes(vault)) == 2


def test_prompt_changing_only_other_files_gets_new_note(repo, vault):
    create_failed_checkpoint(repo).add_prompt("Leave that. Write the export.").write_file(
        "export.py", ""
    ).add_reply("Written.")
    run_checkpoint("--yes", status=1)  # The first file is still not fixed.
    assert len(list_notes(vault)) == 2


def test_retry_on_reviewed_note_adds_commit_and_keeps_text(repo, vault):
    session = create_finished_session(repo)
    report = close_review(session.open_review())
    suspend_review(report.review)
    body = report.note.read_text().partition("\n---\n")[2]
    session.write_file("queue.py", "").write_file("lint.toml", "")
    run_checkpoint("--yes")
    assert (len(list_notes(vault)), read_git_status(repo)) == (1, "")
    assert read_newest_note(vault).header.commits
    assert report.note.read_text().partition("\n---\n")[2] == body
