"""Fixtures that several test modules share."""

import pytest
from msgspec.structs import replace

from passdown.capture.note_writer import write_segment_note
from passdown.capture.pipeline import open_transcript, preview_segment
from passdown.model import Item
from tests.crystallize.support import SECRET
from tests.e2e.mock_model import MockModel
from tests.support import Transcript, write_settings


@pytest.fixture
def model(monkeypatch):
    write_settings("[crystallize]\nroute = 'api'")
    with MockModel() as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
        yield model


@pytest.fixture
def session(repo, vault):
    session = Transcript(repo.root).add_prompt(f"Add retries. Use PGPASSWORD={SECRET} for staging.")
    session.write_file("retry.py", "1")
    return session.add_reply("Decision: Keep Postgres\nFollow-up: Add jitter")


@pytest.fixture
def note(session):
    """A note with marked items, one inferred decision and one inferred follow-up."""
    source = open_transcript(session.path)
    with source.open_index() as index:
        segment = preview_segment(source, index)
        marked = [item for item in segment.draft.decisions if item.origin == "marked"]
        draft = replace(
            segment.draft,
            decisions=(*marked, Item("A guessed choice", confidence="medium")),
            follow_ups=(*segment.draft.follow_ups, Item("A guessed task", confidence="medium")),
        )
        return write_segment_note(index, replace(segment, draft=draft))
