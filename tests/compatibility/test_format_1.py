"""`format-1` holds what release 0.1.0 stored. Never regenerate it."""

import json
from pathlib import Path

import pytest

from passdown.documents.note import read_note
from passdown.system.locations import get_config_directory, get_data_directory
from passdown.workspace import open_workspace
from tests.support import list_notes, run_passdown, wait_for_worker

STORED = Path(__file__).parent / "format-1"


@pytest.fixture(autouse=True)
def stored(home, monkeypatch):
    places = {
        "config": get_config_directory(),
        "data": get_data_directory(),
        "vault": home / "vault",
    }
    for path in filter(Path.is_file, STORED.rglob("*")):
        kind, *rest = path.relative_to(STORED).parts
        copy = places[kind].joinpath(*rest)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(path.read_text().replace("/home/dev", str(home)))
    (home / "shop").mkdir()
    monkeypatch.chdir(home / "shop")
    yield
    wait_for_worker()


def test_settings_and_trust_hold(home):
    workspace = open_workspace()
    assert (workspace.vault, workspace.settings.briefing.max_characters) == (home / "vault", 1500)
    assert workspace.preferences.trusted


def test_the_note_and_its_digest_are_read():
    [item] = json.loads(run_passdown("todo", "list", "--json").stdout)
    assert (item["text"], item["state"]) == ("Add jitter to the retries.", "open")
    [hit] = json.loads(run_passdown("search", "--json", "--kind", "prompt", "gateway").stdout)
    assert hit["note"] == item["note"]


def test_the_draft_is_filed_with_its_edit(home):
    run_passdown("status")
    wait_for_worker()
    draft = read_note(max(list_notes(home / "vault"))).draft
    assert [item.text for item in draft.decisions] == ["Export as Parquet."]
    assert [item.text for item in draft.questions] == ["Who reads the exports?"]
