from msgspec.structs import replace

from passdown.closure.pre_check import PRE_CHECK_SCRIPT
from passdown.review.model import ClosureProgress
from tests.screens.review.support import SUMMARY, replace_text, select_review_row
from tests.screens.support import NOW


async def test_review_panes_and_dialogs_match_snapshot(project, snapshot):
    async with project.run_review_screen() as user:
        await snapshot(user, "review")
        await snapshot(user, "review", [(60, 16), (160, 45)])
        await user.press_keys("tab", "tab", "j")
        await snapshot(user, "review-evidence")
        await user.press_keys("enter")
        await snapshot(user, "review-typing")
        await user.press_keys("escape", "c")
        await snapshot(user, "review-conversation")
        await user.press_keys("escape", "s")
        await snapshot(user, "review-secrets")
        await user.press_keys("escape")
        await select_review_row(user, "jobs/retry.py")
        await user.wait_for_text("+import random")
        await snapshot(user, "review-changes")
        await user.press_keys("p", "end")
        await snapshot(user, "review-preview")


async def test_review_queue_with_pre_check_matches_snapshot(project, snapshot):
    project.write_script(PRE_CHECK_SCRIPT, "ruff check .\npytest -q")
    review = replace(project.create_review(), hand_off=True, progress=ClosureProgress(began_at=NOW))
    async with project.run_review_screen(review, review, review) as user:
        await snapshot(user, "review-queue")
        await user.press_keys("ctrl+s")
        await snapshot(user, "review-pre-check")


async def test_review_failed_commit_matches_snapshot(project, snapshot):
    project.write_script(
        ".git/hooks/pre-commit", "echo 'jobs/retry.py:11: line too long' >&2; exit 1"
    )
    async with project.run_review_screen() as user:
        await user.press_keys("ctrl+s")
        await snapshot(user, "review-refused")


async def test_review_merge_conflict_matches_snapshot(project, snapshot):
    async with project.run_review_screen(project.open_captured_review()) as user:
        await user.press_keys("enter")
        await replace_text(user, "Retries use full jitter. Staging is drained.")
        (path,) = project.new_notes
        path.write_text(path.read_text().replace(SUMMARY, "Jitter is in, but not yet deployed."))
        await user.press_keys("ctrl+s")
        await snapshot(user, "review-clash")


async def test_review_unreadable_transcript_during_merge_matches_snapshot(project, snapshot):
    project.write_file(".git/MERGE_HEAD", project.head)
    async with project.run_review_screen(project.create_unreadable_review()) as user:
        await snapshot(user, "review-unreadable")
