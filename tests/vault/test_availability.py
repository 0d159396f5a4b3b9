"""Telling an unmounted vault from one that the user has emptied."""

import shutil

import pytest

from passdown.errors import VaultUnavailableError
from passdown.vault.notes import check_vault
from tests.support import list_notes, run_passdown


def unmount_vault(vault):
    vault.rename(vault.with_name("unmounted"))
    vault.mkdir()


@pytest.mark.parametrize("stray_name", [".DS_Store", ".obsidian", "Welcome.md"])
def test_mount_point_with_a_stray_entry_is_refused_until_sessions_exists(repo, vault, stray_name):
    (vault / stray_name).touch()
    run_passdown("todo", "add", "Rotate the keys")
    unmount_vault(vault)
    (vault / stray_name).touch()
    error = run_passdown("todo", "add", "Add jitter", status=1).stderr
    assert f"create {vault / 'sessions'}" in error
    assert "passdown setup --vault" in error
    assert not list_notes(vault)

    (vault / "sessions").mkdir()
    run_passdown("todo", "add", "Add jitter")
    assert len(list_notes(vault)) == 1


def test_vault_without_sessions_is_recognised_by_its_other_entries(repo, vault):
    (vault / ".obsidian").mkdir()
    run_passdown("todo", "add", "Rotate the keys")
    shutil.rmtree(vault / "sessions")
    run_passdown("todo", "add", "Add jitter")
    assert len(list_notes(vault)) == 1


def test_vault_that_was_only_read_is_refused_once_unmounted(repo, vault):
    (vault / "sessions").mkdir()
    run_passdown("status")
    unmount_vault(vault)
    with pytest.raises(VaultUnavailableError):
        check_vault(vault)
