"""Capture of sessions whose directory or branch changed before the note was written."""

import json
import shutil
import time

from passdown.config.repository import REPO_CONFIG_PATH
from passdown.documents.note import read_note
from tests.backfill.support import create_past_session, import_titles, run_backfill
from tests.hooks.support import MARKED_REPLY, read_only_note, run_end_hook, run_start_hook
from tests.search.support import run_json_command
from tests.support import Repo, Transcript, list_notes, run_passdown


def list_open_items(**options):
    return [item["text"] for item in run_json_command("todo", "list", **options)]


def test_capture_after_worktree_removal_keeps_project_and_vault(repo, tmp_path):
    own, side = tmp_path / "own vault", tmp_path / "side"
    own.mkdir()
    repo.commit_files({REPO_CONFIG_PATH: json.dumps({"vault_path": str(own)})})
    run_passdown("init", "--no-hand-off")
    repo.run_git("worktree", "add", "-q", "-b", "side", side)
    session = Transcript(side, branch="side")
    run_start_hook(session)
    session.add_prompt("Go").write_file("src/a.py", "1").add_reply(MARKED_REPLY)
    repo.run_git("worktree", "remove", "--force", side)
    run_end_hook(session)
    assert (read_only_note(own).header.branch, read_only_note(own).files) == ("side", ("src/a.py",))
    assert list_open_items() == ["Add jitter"]


def test_capture_after_clone_move_keeps_project(vault, tmp_path):
    session = Transcript(Repo.create_repo(tmp_path / "old").root)
    run_start_hook(session)
    (tmp_path / "old").rename(tmp_path / "new")
    run_end_hook(session.add_prompt("Go").add_reply(MARKED_REPLY))
    assert list_open_items(cwd=tmp_path / "new") == ["Add jitter"]


def test_capture_after_clone_move_finds_vault_inside_clone(tmp_path):
    old = Repo.create_repo(tmp_path / "old")
    old.commit_files({REPO_CONFIG_PATH: json.dumps({"vault_path": "notes"})})
    (old.root / "notes").mkdir()
    run_passdown("init", "--no-hand-off", cwd=old.root)
    run_start_hook(session := Transcript(old.root))
    new = old.root.rename(tmp_path / "new")
    run_start_hook(Transcript(new))
    run_end_hook(session.add_prompt("Go").add_reply(MARKED_REPLY))
    assert read_only_note(new / "notes").header.session_id == session.id


def test_capture_in_reused_worktree_path_uses_new_project(repo, vault, tmp_path):
    repo.run_git("worktree", "add", "-q", "-b", "side", side := tmp_path / "side")
    run_start_hook(Transcript(side))
    repo.run_git("worktree", "remove", side)
    side.mkdir()
    run_start_hook(session := Transcript(side))
    side.rmdir()
    run_end_hook(session.add_prompt("Go").add_reply(MARKED_REPLY))
    assert read_only_note(vault).header.repo == "side"


def test_backfill_of_removed_worktree_uses_recorded_project(repo, vault, tmp_path):
    repo.run_git("worktree", "add", "-q", "-b", "side", side := tmp_path / "side")
    create_past_session(side, "Fix tax")
    assert import_titles() == ["Fix tax"]
    create_past_session(side / "src", "Fix mail")
    repo.run_git("worktree", "remove", side)
    assert import_titles() == ["Fix mail"]


def test_backfill_of_renamed_subdirectory_uses_repository_root(repo, vault):
    repo.commit_files({"web/x.py": ""})
    create_past_session(repo.root / "web", "Fix tax").write_file("x.py", "1").write_file(
        "../a.py", "1"
    ).add_reply("Done.")
    repo.run_git("mv", "web", "site")
    run_backfill()
    assert read_note(list_notes(vault)[0]).files == ("a.py", "web/x.py")


def test_backfill_with_only_exclude_imports_others_and_skips_deleted_project(repo, vault, tmp_path):
    create_past_session(Repo.create_repo(tmp_path / "blog").root, "Fix the feed")
    create_past_session(Repo.create_repo(tmp_path / "client").root / "sub", "Private")
    shutil.rmtree(tmp_path / "client")
    assert import_titles("--exclude", "client") == ["Fix the feed"]


def start_idle_session(repo, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_COMMITTER_DATE", f"{int(time.time()) - 7200} +0000")
        repo.run_git("switch", "-qc", "cart")
        repo.commit_files({"cart.py": ""})
    session = Transcript(repo.root, branch="cart")
    run_start_hook(session)
    return session.add_prompt("Go").add_reply(MARKED_REPLY)


def test_capture_of_idle_session_after_branch_switch_uses_original_branch(repo, vault, monkeypatch):
    session = start_idle_session(repo, monkeypatch)
    repo.run_git("switch", "-qc", "hotfix", "main")
    repo.commit_files({"hotfix.py": ""})
    run_end_hook(session, reason="other")
    note = read_only_note(vault)
    assert (note.header.branch, note.header.commits, note.files) == ("cart", (), ())


def test_capture_of_idle_session_after_branching_from_its_tip_uses_new_branch(
    repo, vault, monkeypatch
):
    session = start_idle_session(repo, monkeypatch)
    repo.run_git("switch", "-qc", "better-name")
    commit = repo.commit_files({"a.py": "1"})
    run_end_hook(session, reason="other")
    header = read_only_note(vault).header
    assert (header.branch, header.commits) == ("better-name", (commit[:10],))
