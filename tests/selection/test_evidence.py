"""Files are selected on positive evidence only, and ordinary agent work has that evidence."""

import os

import pytest
from msgspec.structs import replace

from passdown.selection.attribution import ExclusionReason as Reason
from passdown.selection.files import FileSelection
from tests.closure.support import (
    TOKEN,
    LiveSession,
    clear_session,
    close_review,
    get_exclusion_reasons,
    get_failed_steps,
    list_commit_files,
    plan_review,
    read_git_status,
    run_session_command,
)
from tests.selection.support import append_line, run_as_user

CART = "import os\nTOTAL = 0\nCOUNT = 0\n"


@pytest.fixture(autouse=True)
def _commit_files(repo):
    repo.commit_files({"cart.py": CART, "lib/a.py": "A = 1\n", "lib/b.py": "B = 1\n"})


@pytest.mark.parametrize("is_edited", [False, True])
def test_file_ignored_at_start_is_unselected(repo, is_edited):
    repo.commit_files({".gitignore": "private/\n"})
    repo.write_file("private/salaries.csv", "employee1,90000\n")
    session = LiveSession(repo.root).write_file(".gitignore", "*.pyc\n")
    if is_edited:
        run_session_command(session, "echo employee2 >> private/salaries.csv")
    expected = {".gitignore": "", "private/salaries.csv": Reason.IGNORED_AT_START}
    assert get_exclusion_reasons(session.open_review()) == expected


def test_user_changes_between_commands_are_unselected_and_not_in_note(repo):
    session = run_session_command(LiveSession(repo.root), "echo 1 > first.py")
    run_as_user(
        repo, "echo MINE >> cart.py; echo mine > staged.txt; git add staged.txt; rm lib/a.py"
    )
    review = run_session_command(session, "echo 2 > lib/second.py").open_review()
    assert review.draft.files == ("first.py", "lib/second.py")
    close_review(review)
    assert list_commit_files(repo) == ["first.py", "lib/second.py"]


@pytest.mark.parametrize("records_original", [True, False])
@pytest.mark.parametrize("user_edit_index", [0, 1, 2, None])
def test_file_written_by_both_is_unselected(repo, user_edit_index, records_original):
    session = LiveSession(repo.root)
    for index in range(3):
        run_session_command(session, "mkdir -p build; cat cart.py; rm -f lib/cart.py format.py")
        if index == user_edit_index:
            run_as_user(repo, "echo MINE >> cart.py")
        if index < 2:
            append_line(session, "cart.py", f"N = {index}", records_original=records_original)
    expected = "" if user_edit_index is None else Reason.MODIFIED_EXTERNALLY
    assert get_exclusion_reasons(session.open_review()) == {"cart.py": expected}


@pytest.mark.parametrize("records_original", [True, False])
def test_formatter_between_and_after_edits_is_selected(repo, records_original):
    repo.commit_files({"format.sh": "sed -i 's/=  /= /' *.py\n"})
    session = LiveSession(repo.root)
    for line in ("X =  1", "Y =  2"):
        append_line(session, "cart.py", line, records_original=records_original)
        run_session_command(session, "sh format.sh")
    assert get_exclusion_reasons(session.open_review()) == {"cart.py": ""}


@pytest.mark.parametrize(
    "command",
    ["sed -i s/0/1/ cart.py", "cd lib; echo 1 >> ../cart.py", "sh <<EOF\necho 1 >> cart.py\nEOF"],
)
def test_edit_after_command_that_names_file_is_selected(repo, command):
    session = append_line(run_session_command(LiveSession(repo.root), command), "cart.py", "X = 1")
    assert get_exclusion_reasons(session.open_review()) == {"cart.py": ""}


def test_user_edit_reported_with_prompt_is_unselected_despite_formatter(repo):
    session = append_line(LiveSession(repo.root), "cart.py", "X =  1").add_final_reply()
    run_as_user(repo, "echo MINE >> cart.py")
    notice = {"type": "edited_text_file", "filename": str(repo.root / "cart.py")}
    session.add_prompt("Format it.").add_record("attachment", "", attachment=notice)
    run_session_command(session, "sed -i 's/=  /= /' cart.py")
    assert get_exclusion_reasons(session.open_review()) == {"cart.py": Reason.MODIFIED_EXTERNALLY}


def test_formatter_hook_after_edit_is_selected(repo):
    session = append_line(LiveSession(repo.root), "cart.py", "X =  1")
    call_id = session.last_call_id
    repo.write_file("cart.py", f"{CART}X = 1\n")
    hook = {"type": "hook_success", "hookEvent": "PostToolUse", "toolUseID": call_id}
    session.add_record("attachment", "", attachment=hook)
    assert get_exclusion_reasons(session.add_final_reply().open_review()) == {"cart.py": ""}


@pytest.mark.parametrize(
    "command",
    [
        "echo 1 > generated.py; echo 2 >> cart.py",
        "rm lib/*.py",
        "rm -r lib",
        "find lib -name a.py -delete",
        "chmod +x cart.py",
        "cp cart.py copy.py",
        "git mv lib src",
        "sh -c 'mv lib src'",
        "sh -c 'mv cart.py basket.py'",
        "git checkout -q HEAD -- cart.py; echo 1 >> cart.py",
        "echo 1 > new.py; git add new.py",
    ],
)
def test_changes_made_by_command_are_selected(repo, command):
    assert set(
        get_exclusion_reasons(
            run_session_command(LiveSession(repo.root), command).open_review()
        ).values()
    ) == {""}


def test_user_deletion_before_command_with_temporary_file_is_not_selected(repo):
    session = LiveSession(repo.root)
    run_as_user(repo, "rm lib/a.py")
    run_session_command(
        session, "python3 -c \"import tempfile; tempfile.NamedTemporaryFile(dir='lib').close()\""
    )
    assert get_exclusion_reasons(session.open_review()) == {"lib/a.py": "not this session's"}


@pytest.mark.parametrize("is_edited_again", [False, True])
def test_new_file_that_is_moved_is_selected(repo, is_edited_again):
    session = run_session_command(
        LiveSession(repo.root).write_file("new.py", "1\n"), "mv new.py lib/"
    )
    if is_edited_again:
        append_line(session, "lib/new.py", "2")
    assert get_exclusion_reasons(session.open_review()) == {"lib/new.py": ""}


def test_command_output_from_before_clear_is_selected(repo):
    session = clear_session(
        run_session_command(LiveSession(repo.root), "echo 1 > generated.py; rm lib/a.py")
    )
    assert get_exclusion_reasons(session.open_review()) == {"generated.py": "", "lib/a.py": ""}


@pytest.mark.parametrize(
    ("task_status", "expected"), [("completed", ""), ("killed", Reason.NO_EVIDENCE)]
)
def test_background_command_counts_only_if_it_finishes(repo, task_status, expected):
    session = LiveSession(repo.root).add_tool_call(
        "Bash", {"command": "make"}, result={"backgroundTaskId": "b1"}
    )
    repo.write_file("generated.py", "1\n")
    body = f"<task-id>b1</task-id>\n<status>{task_status}</status>"
    session.add_prompt(f"<task-notification>\n{body}\n</task-notification>")
    assert get_exclusion_reasons(session.open_review()) == {"generated.py": expected}


def test_user_write_during_read_only_command_is_unselected(repo):
    session = LiveSession(repo.root)
    session.add_tool_call(
        "Bash", {"command": "sleep 60"}, action=lambda: repo.write_file("cart.py", "MINE\n")
    )
    assert get_exclusion_reasons(session.open_review()) == {"cart.py": Reason.NO_EVIDENCE}


@pytest.mark.parametrize(
    "command",
    [
        "git stash pop -q",
        "git cherry-pick -n wip",
        "git checkout -q wip -- cart.py",
        "git restore --source=wip cart.py",
        "git cherry-pick -n wip && git reset -q && sed -i s/MINE/Mine/ cart.py",
        "sh ../restore.sh",
    ],
)
def test_content_restored_by_git_is_unselected(repo, command):
    run_as_user(
        repo,
        "git switch -qc wip; echo MINE >> cart.py; git commit -qam WIP; git switch -q main;"
        "echo STASHED >> cart.py; git stash -q; echo 'git stash pop -q' > ../restore.sh",
    )
    session = run_session_command(LiveSession(repo.root), command).write_file("tax.py", "1\n")
    assert get_exclusion_reasons(session.open_review()) == {
        "cart.py": Reason.RESTORED_BY_GIT,
        "tax.py": "",
    }


@pytest.mark.parametrize(
    "command", ["sed s/^/#/ cart.py > basket.py; unlink cart.py", "cat cart.py > basket.py"]
)
def test_content_derived_from_dirty_file_is_unselected(repo, command):
    repo.write_file("cart.py", f"{CART}MINE = 1\n")
    assert get_exclusion_reasons(
        run_session_command(LiveSession(repo.root), command).open_review()
    ) == {
        "cart.py": Reason.DIRTY_AT_START,
        "basket.py": Reason.DERIVED_FROM_USER_WORK,
    }


def test_without_start_record_original_is_compared_with_head(repo):
    repo.write_file("cart.py", f"{CART}MINE = 1\n")
    session = append_line(LiveSession(repo.root, recorded=False), "cart.py", "X = 1")
    append_line(session, "lib/a.py", "X = 2", records_original=False)
    run_session_command(session, "echo X = 3 >> lib/b.py")
    review = session.open_review()
    assert get_exclusion_reasons(review) == {
        "cart.py": Reason.DIRTY_AT_START,
        "lib/a.py": "",
        "lib/b.py": Reason.UNVERIFIED,
    }


def test_format_1_events_without_times_select_only_edits(repo):
    review = run_session_command(
        LiveSession(repo.root).write_file("tax.py", "1\n"), "echo 2 > generated.py"
    ).open_review()
    session = review.segment.session
    events = tuple(replace(e, started_at=0, checksums=None) for e in session.events)
    review = replace(
        review, segment=replace(review.segment, session=replace(session, events=events))
    )
    assert get_exclusion_reasons(review) == {"tax.py": "", "generated.py": Reason.NO_EVIDENCE}


def test_exact_rename_is_selected_whatever_its_content(repo):
    repo.commit_files({"logo.png": "\0" * 1_500_000, "test_auth.py": f"KEY = '{TOKEN}'\n"})
    command = "mkdir -p sensors/temp && git mv logo.png test_auth.py cart.py sensors/temp/"
    close_review(run_session_command(LiveSession(repo.root), command).open_review())
    assert (len(list_commit_files(repo)), read_git_status(repo)) == (6, "")


def test_rename_is_selected_whole_or_not_at_all(repo):
    review = run_session_command(LiveSession(repo.root), "git mv cart.py .env").open_review()
    assert get_exclusion_reasons(review) == {
        ".env": Reason.SECRET_NAME,
        "cart.py": Reason.INCOMPLETE_RENAME,
    }
    files = plan_review(review).status.files
    assert FileSelection(files, {"cart.py": True}).get_selected_files() == files
    assert not FileSelection(files, {"cart.py": True, ".env": False}).get_selected_files()


def test_case_only_rename_is_committed(repo):
    repo.run_git("config", "core.ignorecase", "true")
    repo.write_file("staged.txt", "mine\n")
    repo.run_git("add", "staged.txt")
    # The hard link stands for the old spelling, which a case-insensitive volume still resolves.
    session = run_session_command(
        LiveSession(repo.root), "git mv cart.py Cart.py; ln Cart.py cart.py"
    )
    assert not get_failed_steps(close_review(session.write_file("tax.py", "1\n").open_review()))
    assert list_commit_files(repo) == ["Cart.py", "cart.py", "tax.py"]
    assert repo.run_git("status", "--short") == "A  staged.txt"


def test_edit_matches_other_spelling_with_ignorecase(repo):
    repo.run_git("config", "core.ignorecase", "true")
    os.link(repo.root / "README.md", repo.root / "readme.md")
    session = append_line(LiveSession(repo.root, recorded=False), "readme.md", "More")
    assert get_exclusion_reasons(session.open_review()) == {"README.md": ""}


def test_large_lfs_file_is_selected(repo):
    repo.commit_files({".gitattributes": "*.psd filter=lfs\n"})
    session = run_session_command(
        LiveSession(repo.root), "head -c 2000000 /dev/zero | tee art.psd > art.bin"
    )
    assert get_exclusion_reasons(session.open_review()) == {
        "art.psd": "",
        "art.bin": Reason.LARGE_BINARY,
    }


def test_pending_squash_merge_blocks_commit(repo):
    run_as_user(repo, "git switch -qc wip; echo 1 >> cart.py; git commit -qam WIP")
    run_as_user(repo, "git switch -q main; git merge -q --squash wip")
    report = close_review(LiveSession(repo.root).write_file("tax.py", "1\n").open_review())
    assert "squash merge" in get_failed_steps(report)["work commit"]
    assert (repo.root / ".git/SQUASH_MSG").exists()


def test_conflict_markers_block_commit(repo):
    command = (
        "echo A=1 >> cart.py; git stash -q; echo A=2 >> cart.py; git commit -qam Two;"
        "git stash pop; git reset -q"
    )
    review = (
        run_session_command(LiveSession(repo.root), command)
        .write_file("tax.py", "1\n")
        .open_review()
    )
    assert get_exclusion_reasons(review)["cart.py"] == Reason.CONFLICT_MARKERS
    assert "Conflict markers in cart.py" in get_failed_steps(close_review(review))["work commit"]


def test_redacted_path_does_not_block_commit(repo):
    session = LiveSession(repo.root, recorded=False).add_prompt("DB_PASSWORD=Zq8vLm2Xw9Rt4Kp7")
    review = session.write_file("Zq8vLm2Xw9Rt4Kp7.py", "1\n").open_review()
    assert review.segment.edited == ("[redacted].py",)
    close_review(review)
    assert list_commit_files(repo) == ["Zq8vLm2Xw9Rt4Kp7.py"]


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("sh ../script", "rm -r lib"),
        ("python3 ../script", "import shutil; shutil.rmtree('lib')"),
        ("find lib -name '*.py' -delete", ""),
        ("for name in lib/*.py; do rm $name; done", ""),
    ],
)
def test_deletion_named_by_script_or_glob_is_selected(repo, command, script):
    (repo.root.parent / "script").write_text(script)
    session = run_session_command(LiveSession(repo.root), command)
    assert get_exclusion_reasons(session.open_review()) == {"lib/a.py": "", "lib/b.py": ""}


@pytest.mark.parametrize(
    "script", ["touch lib/c.pyc; rm lib/c.pyc", "touch lib/c.pyc; find lib -name '*.pyc' -delete"]
)
def test_user_deletion_before_script_that_deletes_other_files_is_unselected(repo, script):
    (repo.root.parent / "script").write_text(script)
    session = LiveSession(repo.root)
    run_as_user(repo, "rm lib/a.py")
    run_session_command(session, "sh ../script")
    assert get_exclusion_reasons(session.open_review()) == {"lib/a.py": Reason.NO_EVIDENCE}


def test_extracted_file_with_old_mtime_is_selected(repo):
    run_as_user(repo, "cd ..; echo 1 > new.py; touch -t 202001010000 new.py; tar cf new.tar new.py")
    session = run_session_command(LiveSession(repo.root), "tar xf ../new.tar")
    assert get_exclusion_reasons(session.open_review()) == {"new.py": ""}


def test_commit_undone_by_reset_and_then_rewritten_is_unselected(repo):
    repo.commit_files({"cart.py": f"{CART}MINE = 1\n"})
    session = run_session_command(LiveSession(repo.root), "git reset -q HEAD~1")
    run_session_command(session, "echo TAX = 1 >> cart.py")
    assert get_exclusion_reasons(session.open_review()) == {"cart.py": Reason.RESTORED_BY_GIT}


def test_file_that_repeats_secret_of_session_without_context_is_unselected(repo):
    session = LiveSession(repo.root).add_prompt("The password is Zq8vLm2Xw9Rt4Kp7")
    session.write_file("db.py", 'ARGUMENTS = ["shop", "Zq8vLm2Xw9Rt4Kp7"]\n')
    review = session.write_file("tax.py", "RATE = 1\n").open_review()
    assert get_exclusion_reasons(review) == {"db.py": Reason.SECRET_CONTENT, "tax.py": ""}
