"""User changes that are removed from the worktree and restored stay attributed to the user."""

import subprocess

import pytest

from tests.closure.support import (
    LiveSession,
    clear_session,
    get_exclusion_reasons,
    run_checkpoint,
    run_session_command,
)

RETURNED = "may hold changes that git restored"
DIRTY = "already changed before the session"
LINES = "one\ntwo\nthree\nfour\nfive\n"


@pytest.fixture(autouse=True)
def _commit_files(repo):
    repo.commit_files({"a.py": LINES, "b.py": LINES})


def continue_session(session):
    session.add_reply("Done.")
    run_checkpoint("--yes")
    return session.add_prompt("Go on.")


@pytest.mark.parametrize(
    ("away", "back"),
    [
        ("git stash -q", "git stash pop -q"),
        ("git commit -qam wip", "git reset -q HEAD~"),
        ("git diff > ../p; git checkout -q .", "git apply ../p"),
    ],
)
def test_selection_user_changes_absent_during_checkpoint_are_excluded(repo, away, back):
    repo.write_file("a.py", LINES + "mine\n")
    session = continue_session(
        run_session_command(LiveSession(repo.root), away).write_file("queue.py", "")
    )
    run_session_command(session, back.replace("HEAD~", "HEAD~2")).write_file("b.py", "new\n")
    found = get_exclusion_reasons(session.open_review())
    assert (found.pop("a.py"), set(found.values())) == (DIRTY, {""})


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize(
    ("away", "back"),
    [
        ("stash -qu", "git stash pop -q"),
        ("stash -qu", "git stash apply -q"),
        ("stash -qu", "git stash pop -q; git stash -qu; git stash pop -q"),
        ("commit -qm wip", "git reset -q HEAD~"),
        ("commit -qm wip", "git reset -q --soft HEAD~; git reset -q"),
    ],
)
def test_selection_user_changes_shelved_before_session_are_excluded(repo, away, back, edited):
    repo.write_file("a.py", LINES + "mine\n")
    repo.write_file("b.py", LINES.replace("two\n", ""))
    repo.write_file("empty.txt", "")
    if "commit" in away:
        repo.run_git("add", ".")
    repo.run_git(*away.split())
    session = run_session_command(LiveSession(repo.root), back).write_file("queue.py", "")
    for name in ("a.py", "b.py") * edited:
        session.write_file(name, "the agent's\n" + (repo.root / name).read_text())
    unselected = {
        name for name, reason in get_exclusion_reasons(session.open_review()).items() if reason
    }
    assert unselected == {"a.py", "b.py", "empty.txt"}


def test_selection_undone_user_commit_is_excluded(repo):
    session = LiveSession(repo.root)
    repo.commit_files({"a.py": "mine\n"}, "wip")
    assert get_exclusion_reasons(run_session_command(session, "git reset -q HEAD~").open_review())[
        "a.py"
    ]


@pytest.mark.parametrize("then", ["clear", "rename"])
def test_selection_restored_user_changes_stay_excluded(repo, then):
    repo.write_file("a.py", "mine\n")
    repo.run_git("stash", "-q")
    session = run_session_command(LiveSession(repo.root), "git stash pop -q")
    if then == "clear":
        assert get_exclusion_reasons(clear_session(session).open_review()) == {"a.py": RETURNED}
    else:
        assert get_exclusion_reasons(run_session_command(session, "mv a.py z.py").open_review())[
            "z.py"
        ]


@pytest.mark.parametrize("between", [False, True])
@pytest.mark.parametrize(
    ("away", "back"),
    [("git stash -q", "git stash pop -q"), ("git commit -qam wip", "git reset -q HEAD~")],
)
def test_selection_agent_changes_with_old_stash_are_selected(repo, away, back, between):
    repo.write_file("a.py", LINES.replace("two", "mine"))
    repo.run_git("stash", "-q")
    session = run_session_command(
        LiveSession(repo.root).write_file("a.py", LINES.replace("two", "2")), away
    )
    if between:
        continue_session(session)
    assert get_exclusion_reasons(run_session_command(session, back).open_review()) == {"a.py": ""}


def test_selection_commit_undone_by_reset_is_unselected(repo):
    session = continue_session(run_session_command(LiveSession(repo.root), "echo more >> a.py"))
    assert get_exclusion_reasons(
        run_session_command(session, "git reset -q HEAD~").open_review()
    ) == {"a.py": "may hold changes that git restored"}


def test_selection_user_file_after_commit_is_selectable(repo):
    repo.write_file("a.py", "mine\n")
    session = LiveSession(repo.root).add_reply("Done.")
    run_checkpoint("--yes", "--include", "a.py")
    assert get_exclusion_reasons(
        session.add_prompt("Go on.").write_file("a.py", "new\n").open_review()
    ) == {"a.py": ""}


@pytest.mark.parametrize(
    ("away", "command"),
    [
        ("git stash -q", "true"),
        ("git stash -q", "git stash drop -q"),
        ("git stash -q", "echo 1 > b.py; git stash -q; git stash pop -q; git checkout -q b.py"),
        ("git switch -qc side; git commit -qam side", "git switch -q main"),
    ],
)
def test_selection_line_shared_with_unrestored_changes_is_selected(repo, away, command):
    repo.write_file("a.py", LINES + "import os\nmine\nand more\n")
    subprocess.run(away, shell=True, cwd=repo.root, check=True)
    session = run_session_command(LiveSession(repo.root), command).write_file(
        "a.py", LINES + "import os\nnew\n"
    )
    assert get_exclusion_reasons(session.open_review()) == {"a.py": ""}


def test_selection_user_file_after_restore_is_selectable(repo):
    repo.write_file("a.py", "mine\n")
    session = continue_session(
        run_session_command(LiveSession(repo.root), "git restore a.py").write_file("queue.py", "")
    )
    assert get_exclusion_reasons(session.write_file("a.py", "new\n").open_review()) == {"a.py": ""}
