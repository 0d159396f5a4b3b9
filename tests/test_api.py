"""Tests the public API in-process, as a front end other than the commands would call it."""

import json
import subprocess
import sys
from datetime import date, timedelta

import pytest

import passdown
from passdown import PassdownError
from tests.support import Transcript, list_notes, write_settings


def list_imported_modules(statement):
    script = f"import sys; {statement}; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script], text=True).split()


def test_import_passdown_loads_no_submodule():
    modules = list_imported_modules("import passdown")
    assert [name for name in modules if name.startswith("passdown.")] == []


def test_exports_resolve_without_the_terminal_package():
    modules = list_imported_modules("from passdown import *; assert callable(search_notes)")
    assert "passdown.api" in modules
    assert {"passdown_tui", "textual"}.isdisjoint(modules)


def test_import_api_loads_no_use_case_package():
    packages = {
        ".".join(name.split(".")[:2]) for name in list_imported_modules("import passdown.api")
    }
    assert packages.isdisjoint(
        {"msgspec", "passdown.closure", "passdown.review", "passdown.search", "passdown.briefing"}
    )


def test_project_reads_after_edit_see_the_edit(repo, vault):
    with passdown.open_project(repo.root, require_vault=False) as project:
        assert passdown.list_follow_ups(project) == []
        item_id = passdown.add_follow_up(project, "Feed the quokka").id
        assert "Feed the quokka" in passdown.render_briefing(project)
        change = passdown.set_item_state(project, item_id.removeprefix("f-"), "deferred", "3d")
        assert change.until == str(date.today() + timedelta(days=3))
        assert [item.id for item in passdown.get_status(project).deferred] == [item_id]
        passdown.set_item_state(project, item_id, "done")
        assert passdown.list_follow_ups(project) == []
        [item] = passdown.list_follow_ups(project, include_closed=True)
        assert (item.id, item.state) == (item_id, "done")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda project: passdown.set_item_state(project, "f-aaaaaa", "closed"), "not an item"),
        (lambda project: passdown.search_notes(project, "retry", limit=-1), "limit must be"),
        (lambda project: passdown.search_notes(project, "retry", path="a.py"), "not a filter"),
        (lambda project: passdown.add_follow_up(project, "Add jitter"), "all_projects=False"),
    ],
)
def test_use_case_with_invalid_argument_raises(repo, vault, call, message):
    with (
        passdown.open_project(repo.root, all_projects=True, require_vault=False) as project,
        pytest.raises(PassdownError, match=message),
    ):
        call(project)


def test_checkpoint_from_another_directory_commits_and_is_searchable(
    repo, vault, monkeypatch, home
):
    session = Transcript(repo.root).add_prompt("Add retries").write_file("retry.py", "N = 3\n")
    session.write_file("scratch.py", "pass\n").add_reply("Done.")
    monkeypatch.chdir(home)
    with passdown.open_project(repo.root, require_vault=False) as project:
        checkpoint = passdown.plan_checkpoint(
            project,
            transcript=session.path,
            draft_json=json.dumps({"decisions": [{"text": "Use backoff"}]}).encode(),
            include=["retry.py"],
            exclude=["scratch.py", "absent.py"],
        )
        assert (checkpoint.unknown_paths, list_notes(vault)) == (["absent.py"], [])
        report = passdown.apply_checkpoint(project, checkpoint)
        assert not report.has_failed
        [hit] = passdown.search_notes(project, "backoff", kind="decision")
        [entry] = passdown.get_file_history(project, "retry.py")
        assert hit.note.path == entry.note.path == str(report.note)
    assert repo.run_git("status", "--porcelain") == "?? scratch.py"


def test_apply_checkpoint_with_dry_run_setting_writes_nothing(repo, vault):
    write_settings("[capture]\ndry_run = true")
    session = Transcript(repo.root).add_prompt("Go").add_reply("Decision: Use WAL")
    with passdown.open_project(repo.root, require_vault=False) as project:
        checkpoint = passdown.plan_checkpoint(project, transcript=session.path)
        with pytest.raises(PassdownError, match="dry_run"):
            passdown.apply_checkpoint(project, checkpoint)
    assert list_notes(vault) == []
