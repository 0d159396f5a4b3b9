"""A repeated follow-up cites the note with its checkbox, which may be edited or deleted."""

import time

import pytest

from passdown.documents.naming import derive_id
from passdown.documents.note import read_note
from passdown.maintenance.deletion import forget_session
from passdown.vault.followups import set_state
from passdown.vault.index import Index
from passdown.workspace import open_workspace
from tests.vault.support import capture_reply, find_item_records, get_item_states

JITTER_ID = derive_id("Add jitter")


@pytest.fixture
def notes(repo, vault):
    starts = (time.time() - hours * 3600 for hours in (3, 2, 1))
    notes = [capture_reply(repo, "Follow-up: Add jitter", start=start) for start in starts]
    assert all(f"(see [[{notes[0].stem}#^" in note.read_text() for note in notes[1:])
    return notes


@pytest.fixture
def index(notes, vault):
    with Index(vault, open_workspace().project) as index:
        yield index


@pytest.mark.parametrize(
    ("state", "until"), [("open", ""), ("done", ""), ("deferred", "2999-01-01")]
)
def test_forget_of_original_note_keeps_follow_up_state(notes, index, state, until):
    set_state(index, JITTER_ID, state, until)
    forget_session(index, read_note(notes[0]).header.session_id)
    assert [(item.id, item.state, item.until) for item in find_item_records(index)] == [
        (JITTER_ID, state, until)
    ]
    assert not any(notes[0].stem in note.read_text() for note in notes[1:])
    set_state(index, JITTER_ID, "open")
    assert get_item_states(index, live=True) == {"Add jitter": "open"}


def test_text_edit_in_original_note_applies_to_citations(notes, index):
    notes[0].write_text(notes[0].read_text().replace("] Add jitter", "] Add 50 ms of jitter"))
    assert get_item_states(index) == {"Add 50 ms of jitter": "open"}


@pytest.mark.parametrize("whole_note", [True, False])
def test_follow_up_with_deleted_checkbox_becomes_closable_suggestion(notes, index, whole_note):
    text = notes[0].read_text().replace(f"- [ ] Add jitter ^{JITTER_ID}", "")
    notes[0].unlink() if whole_note else notes[0].write_text(text)
    assert get_item_states(index) == {"Add jitter": "suggested"}
    set_state(index, JITTER_ID, "done")
    assert get_item_states(index, live=True) == {}


def test_checked_checkbox_on_citing_line_closes_follow_up(notes, index):
    notes[2].write_text(notes[2].read_text().replace("- Add jitter (see", "- [x] Add jitter (see"))
    assert get_item_states(index) == {"Add jitter": "done"}


def test_follow_up_in_renamed_note_stays_open(notes, index):
    notes[0].rename(notes[0].with_name("retries.md"))
    assert get_item_states(index) == {"Add jitter": "open"}
