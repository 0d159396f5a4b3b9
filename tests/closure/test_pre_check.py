import os
import signal
from functools import partial

import pytest

from passdown.closure.apply import apply_closure
from passdown.closure.plan import plan_closure
from passdown.closure.pre_check import PRE_CHECK_SCRIPT
from passdown.review.storage import load_review
from passdown.system.processes import is_process_running
from passdown.workspace import open_workspace
from tests.closure.support import (
    TOKEN,
    add_pre_check,
    close_review,
    create_finished_session,
    get_failed_steps,
    list_commit_files,
    plan_review,
    read_git_status,
    run_in_child,
    write_script,
)
from tests.support import (
    invoke_hook,
    list_notes,
    run_passdown,
    wait_for_worker,
    wait_until,
    write_settings,
)


def test_pre_check_runs_only_if_approved_and_unchanged(repo, home):
    add_pre_check(repo, 'echo "$1" >> ~/ran', approved=False)
    run_passdown("init")
    report = close_review(create_finished_session(repo).open_review())
    assert "not approved" in report.lines[0]
    assert not (home / "ran").exists()

    review = create_finished_session(repo, ["second.py"]).open_review()
    worktree_status = plan_review(review).status.approve_script()
    apply_closure(
        plan_closure(open_workspace(), review, reviewed=True, commit=True, status=worktree_status)
    )
    assert (home / "ran").read_text() == f"{repo.root}\n"

    plan = plan_review(create_finished_session(repo, ["third.py"]).open_review())
    write_script(repo, PRE_CHECK_SCRIPT, "touch ~/swapped")
    assert "changed after it was approved" in get_failed_steps(apply_closure(plan))["pre-check"]
    assert plan_review(plan.review).status.pre_check.status == "unapproved"
    assert not (home / "swapped").exists()


def test_pre_check_approval_text_hides_nothing(repo):
    add_pre_check(repo, "# <private>\ntouch x #\r\x1b[2K", approved=False)
    text = plan_review(create_finished_session(repo).open_review()).status.pre_check.text
    assert r"touch x #\r\x1b[2K" in text


def test_pre_check_is_never_run_by_hook(repo, home, vault):
    add_pre_check(repo, "touch ~/ran")
    invoke_hook("end", create_finished_session(repo).build_payload())
    wait_for_worker()
    assert list_notes(vault)
    assert not (home / "ran").exists()


def test_pre_check_not_executable_is_skipped_with_message(repo):
    repo.commit_files({PRE_CHECK_SCRIPT: "exit 1\n"})
    report = close_review(create_finished_session(repo).open_review())
    assert "not executable" in report.lines[0]
    assert list_commit_files(repo) == ["queue.py"]


def test_pre_check_failure_aborts_and_keeps_draft(repo, vault):
    add_pre_check(repo, f"git stash -qu; echo 'not on a Friday {TOKEN}' >&2; exit 3")
    review = create_finished_session(repo).open_review(message="Mine")
    report = close_review(review)
    assert get_failed_steps(report) == {
        "pre-check": f"{PRE_CHECK_SCRIPT} exited with 3.\nnot on a Friday [redacted]"
    }
    assert (report.note, list_notes(vault), read_git_status(repo)) == (None, [], "? queue.py")
    assert load_review(review.draft_path).message == "Mine"


def test_pre_check_timeout_kills_script_and_children(repo, home):
    write_settings("[closure]\npre_check_seconds = 1\n")
    add_pre_check(repo, "sleep 600 & echo $! > ~/child; wait")
    assert (
        "took over 1 seconds"
        in get_failed_steps(close_review(create_finished_session(repo).open_review()))["pre-check"]
    )
    wait_until(lambda: not is_process_running((home / "child").read_text().strip()))


def test_pre_check_stash_satisfies_require_clean_and_is_restored(repo):
    write_settings("[closure]\nrequire_clean = true\n")
    repo.commit_files({"essay.pages": "one\n"})
    add_pre_check(repo, "git stash push -q -- essay.pages")
    repo.write_file("README.md", "put aside last week\n")
    repo.run_git("stash", "push", "-qm", "the operator's own")
    repo.write_file("essay.pages", "autosaved\n")

    assert not close_review(create_finished_session(repo).open_review()).has_failed
    assert list_commit_files(repo) == ["queue.py"]
    assert (repo.root / "essay.pages").read_text() == "autosaved\n"
    assert repo.run_git("stash", "list") == "stash@{0}: On main: the operator's own"


def test_pre_check_unrestorable_stash_is_kept_and_reported(repo):
    add_pre_check(repo, "git stash -q; echo other > README.md")
    repo.write_file("README.md", "mine\n")
    assert (
        "still in stash@{0}"
        in get_failed_steps(close_review(create_finished_session(repo).open_review()))["pre-check"]
    )
    assert repo.run_git("show", "stash@{0}:README.md") == "mine"


@pytest.mark.parametrize("stashed", ["-- essay.pages", "-- essay.pages staged.py"])
def test_stash_restore_keeps_staged_changes_staged(repo, stashed):
    repo.commit_files({"essay.pages": "one\n", "staged.py": "one\n"})
    add_pre_check(repo, f"git stash push -q {stashed}")
    repo.write_file("staged.py", "two\n")
    repo.run_git("add", "staged.py")
    repo.write_file("essay.pages", "autosaved\n")
    before = read_git_status(repo)
    assert get_failed_steps(close_review(create_finished_session(repo).open_review())) == {}
    assert (read_git_status(repo), repo.run_git("stash", "list")) == (before, "")


def close_with_exported_pid(repo):
    os.environ["CLOSURE"] = str(os.getpid())
    close_review(create_finished_session(repo).open_review())


def test_stash_of_killed_closure_is_reported_until_restored(repo):
    add_pre_check(repo, "git stash -q; kill -9 $CLOSURE")
    repo.write_file("README.md", "mine\n")

    assert run_in_child(partial(close_with_exported_pid, repo)) == -signal.SIGKILL
    assert "`git stash pop stash@{0}` restores it" in run_passdown("status").stdout
    repo.run_git("stash", "pop", "-q")
    assert "stash" not in run_passdown("status").stdout


def test_stash_from_other_worktree_is_not_restored(repo, tmp_path):
    repo.run_git("worktree", "add", "-q", "-b", "side", tmp_path / "side")
    (tmp_path / "side/README.md").write_text("theirs\n")
    add_pre_check(repo, f"git -C '{tmp_path}/side' stash -q")
    assert not close_review(create_finished_session(repo).open_review()).has_failed
    assert (read_git_status(repo), repo.run_git("show", "stash@{0}:README.md")) == ("", "theirs")
