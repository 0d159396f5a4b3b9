"""Opted-out, paused and forgotten content is not stored by any code path."""

import shutil
import time

import pytest

from passdown.capture.pipeline import capture_job
from passdown.config.repository import REPO_CONFIG_PATH
from passdown.maintenance.deletion import find_shared_note, forget_session
from passdown.repo.changes import Snapshot
from passdown.state.jobs import Job, get_sessions_directory, get_vault_environment
from passdown.system.locations import get_segment_directory
from passdown.vault.index import Index
from passdown.workspace import open_workspace
from tests.capture.support import add_decision, capture_transcript, fork_transcript, list_decisions
from tests.support import (
    Repo,
    Transcript,
    invoke_hook,
    list_notes,
    read_stored_bytes,
    run_passdown,
    write_settings,
)

HOOKS_DISABLED = {"PASSDOWN_DISABLE": "1"}


@pytest.fixture
def session(repo, vault):
    return add_decision(Transcript(repo.root), "Quokkaberry")


def forget_and_find_shared_note(vault, session):
    with Index(vault) as index:
        forget_session(index, session.id)
        return find_shared_note(index, session.id)


def run_capture_job(session, began):
    start = Snapshot(began, "", "main", {})
    capture_job(
        Job(session.id, str(session.path), session.cwd, get_vault_environment(), start=start)
    )


@pytest.mark.parametrize("deleted", ["digest", "transcript"])
@pytest.mark.parametrize("capture_method", [capture_transcript, lambda _: run_passdown("backfill")])
def test_fork_of_forgotten_session_excludes_forgotten_text(session, vault, deleted, capture_method):
    child = add_decision(fork_transcript(session), "Child")
    capture_transcript(session)
    shutil.rmtree(get_segment_directory()) if deleted == "digest" else session.path.unlink()
    assert forget_and_find_shared_note(vault, session) is None
    capture_method(child)
    assert list_decisions(vault) == ["Child"]
    assert b"quokkaberry" not in read_stored_bytes(vault).lower()


def test_fork_of_forgotten_session_excludes_text_added_after_forget(session, vault):
    capture_transcript(session)
    forget_and_find_shared_note(vault, session)
    capture_transcript(add_decision(fork_transcript(add_decision(session, "Afterwards")), "Child"))
    assert list_decisions(vault) == ["Child"]


def test_forget_deletes_note_in_another_vault(session, vault, tmp_path):
    team = tmp_path / "team"
    run_passdown("--vault", team, "capture", session.path)
    run_passdown("--vault", team, "search", "quokkaberry")
    assert str(list_notes(team)[0]) in run_passdown("forget", session.id, "--yes").stdout
    assert b"quokkaberry" not in read_stored_bytes(vault, team).lower()


def test_forget_after_vault_move_deletes_caches_of_old_path(session, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    run_passdown("--vault", old, "capture", session.path)
    run_passdown("--vault", old, "search", "quokkaberry")
    old.rename(new)
    assert f"{old} had a note" in run_passdown("--vault", new, "forget", session.id, "--yes").stdout
    assert b"quokkaberry" not in read_stored_bytes(new).lower()


@pytest.mark.parametrize("destination", ["sessions/_kept.md", "Projects/{}", ".trash/old.md"])
def test_forget_deletes_note_moved_within_vault(session, vault, destination):
    note = capture_transcript(session).note
    moved, page = vault / destination.format(note.name), vault / "Journal.md"
    moved.parent.mkdir(exist_ok=True)
    note.rename(moved)
    page.write_text(f"---\nsession_id: {session.id}\n---\nMy own page\n")
    forget_and_find_shared_note(vault, session)
    assert (moved.exists(), page.exists()) == (False, True)


def test_forget_reports_and_keeps_page_derived_from_note(session, vault):
    essay = vault / "Queue design.md"
    essay.write_text(capture_transcript(session).note.read_text() + "My own thoughts.\n")
    assert f"{essay} was made from its note" in run_passdown("forget", session.id, "--yes").stdout
    assert "My own thoughts" in essay.read_text()
    assert list_notes(vault) == []


def test_forget_of_fork_keeps_parent_notes(session, vault):
    first = capture_transcript(session).note
    child = add_decision(fork_transcript(session), "Child")
    capture_transcript(child)
    assert forget_and_find_shared_note(vault, child) == first
    assert (
        f"[[{first.stem}]]" in capture_transcript(add_decision(session, "Parent")).note.read_text()
    )
    assert list_decisions(vault) == ["Parent", "Quokkaberry"]


def test_backfill_skips_session_run_with_capture_disabled(session, vault):
    invoke_hook("start", session.build_payload(source="startup"), **HOOKS_DISABLED)
    invoke_hook("end", session.build_payload(), **HOOKS_DISABLED)
    assert "it ran with capture turned off" in run_passdown("backfill").stdout
    assert b"quokkaberry" not in read_stored_bytes(vault).lower()
    capture_transcript(session)  # An explicit capture ignores the pause.
    assert list_decisions(vault) == ["Quokkaberry"]


@pytest.mark.parametrize("killed", [False, True])
def test_resume_with_capture_enabled_writes_only_later_events(session, vault, killed):
    invoke_hook("start", session.build_payload(source="startup"), **HOOKS_DISABLED)
    if not killed:
        invoke_hook("end", session.build_payload(), **HOOKS_DISABLED)
    invoke_hook("start", session.build_payload(source="resume"))
    session.clock = time.time()
    run_capture_job(add_decision(session, "Later"), began=time.time() + 30)
    assert list_decisions(vault) == ["Later"]


def test_immediate_resume_does_not_shorten_pause(session, vault):
    invoke_hook("start", session.build_payload(source="startup"), **HOOKS_DISABLED)
    session.clock = int(time.time()) - 60
    session.add_reply("Decision: Last words")
    invoke_hook("end", session.build_payload(), **HOOKS_DISABLED)
    resumed = time.time()
    session.clock = resumed
    run_capture_job(add_decision(session, "Later"), began=resumed)
    assert list_decisions(vault) == ["Later"]


def test_resume_of_killed_session_closes_its_pause(session, vault):
    invoke_hook("start", session.build_payload(source="startup"), **HOOKS_DISABLED)
    invoke_hook("start", session.build_payload(source="resume"))
    shutil.rmtree(get_sessions_directory())
    session.clock = time.time() + 600
    add_decision(session, "Later")
    run_passdown("backfill")
    assert list_decisions(vault) == ["Later"]


def test_pause_does_not_exclude_earlier_events(session, vault):
    invoke_hook("start", session.build_payload(source="resume"), **HOOKS_DISABLED)
    session.clock = time.time()
    run_capture_job(add_decision(session, "Private"), began=time.time() - 7200)
    assert list_decisions(vault) == ["Quokkaberry"]


def test_untracked_opt_out_applies_in_every_worktree(repo, vault, tmp_path):
    repo.write_file(REPO_CONFIG_PATH, '{"enabled": false}')
    repo.run_git("worktree", "add", "-q", "-b", "side", tmp_path / "side")
    assert open_workspace(tmp_path / "side").opt_out_reason
    run_capture_job(add_decision(Transcript(tmp_path / "side"), "Private"), began=0)
    assert list_notes(vault) == []


@pytest.mark.parametrize("directory", ["shop/web", "side", "side/web"])
@pytest.mark.parametrize("opt_out_source", ["config", "exclude"])
def test_opt_out_is_not_overridden_by_nearer_config_or_worktree(
    tmp_path, directory, opt_out_source
):
    repo = Repo.create_repo(tmp_path / "clients/shop")
    repo.commit_files(
        {REPO_CONFIG_PATH: '{"enabled": true}', f"web/{REPO_CONFIG_PATH}": '{"crystallize": true}'}
    )
    repo.run_git("worktree", "add", "-q", "-b", "side", tmp_path / "side")
    cwd = tmp_path / directory.replace("shop", "clients/shop")
    assert not open_workspace(cwd).opt_out_reason
    if opt_out_source == "config":
        repo.write_file(REPO_CONFIG_PATH, '{"enabled": false}')
    else:
        write_settings(f"[capture]\nexclude = ['{tmp_path}/clients']")
    assert open_workspace(cwd).opt_out_reason


@pytest.mark.parametrize("seen_by", ["hook", "backfill"])
@pytest.mark.parametrize("opt_out_removed", [False, True])
def test_opt_out_persists_after_directory_is_moved(tmp_path, vault, seen_by, opt_out_removed):
    repo = Repo.create_repo(tmp_path / "client")
    config = repo.write_file(REPO_CONFIG_PATH, '{"enabled": false}')
    session = add_decision(Transcript(repo.root), "Private")
    invoke_hook("start", session.build_payload()) if seen_by == "hook" else run_passdown(
        "backfill", "--all"
    )
    if opt_out_removed:
        config.unlink()
        run_passdown("project", "opt-in", "--past-sessions", repo.root)
    repo.root.rename(tmp_path / "moved")
    run_passdown("backfill", "--all")
    assert list_decisions(vault) == (["Private"] if opt_out_removed else [])


@pytest.mark.parametrize(
    "capture_method", [lambda child: run_capture_job(child, 0), lambda _: run_passdown("backfill")]
)
def test_fork_excludes_events_from_parent_pause(session, vault, capture_method):
    invoke_hook("start", session.build_payload(source="startup"), **HOOKS_DISABLED)
    invoke_hook("end", session.build_payload(), **HOOKS_DISABLED)
    child = add_decision(fork_transcript(session), "Child")
    invoke_hook("start", child.build_payload(source="fork"))
    shutil.rmtree(get_sessions_directory())
    capture_method(child)
    assert list_decisions(vault) == ["Child"]
    assert b"quokkaberry" not in read_stored_bytes(vault).lower()


def test_fork_is_unaffected_by_pause_of_unrelated_session(session, vault):
    other = add_decision(Transcript(session.cwd), "Private")
    invoke_hook("start", other.build_payload(source="startup"), **HOOKS_DISABLED)
    child = add_decision(fork_transcript(session), "Child")
    invoke_hook("start", child.build_payload(source="fork"))
    run_capture_job(child, 0)
    assert list_decisions(vault) == ["Child", "Quokkaberry"]


def test_fork_excludes_paused_events_when_parent_transcript_is_deleted(session, vault):
    invoke_hook("start", session.build_payload(source="startup"), **HOOKS_DISABLED)
    child = fork_transcript(session)
    invoke_hook("start", child.build_payload(source="fork"))
    session.path.unlink()
    child.clock = time.time()
    run_capture_job(add_decision(child, "Child"), 0)
    assert list_decisions(vault) == ["Child"]
