"""The start hook with more unindexed notes than it may read in the foreground."""

import json
import time

import pytest

from passdown.hooks import start
from passdown.state.jobs import get_session_record_path, load_job
from passdown.vault import indexing, partial_index
from passdown.vault.index import BacklogError, Index
from tests.support import Transcript, list_notes, run_passdown, wait_until

NOTE_LIMIT = 2


@pytest.fixture
def parsed_paths(repo, vault, monkeypatch):
    """Four stale notes of this project and three newer ones of another. Records each parse."""
    for number in range(4):
        transcript = Transcript(repo.root, start=time.time() - 9000 + 600 * number)
        transcript.add_prompt(f"Add feature {number}").add_reply(
            f"Follow-up: Test feature {number}."
        )
        run_passdown("capture", transcript.path)
    for note in list_notes(vault):
        note.write_text(note.read_text().replace("Test feature", "Verify feature"))
    for number in range(3):
        note.with_name(f"2999-01-01-000{number}-blog-main.md").write_text("Damaged")
    paths, read_note = [], indexing.read_note
    monkeypatch.setattr(indexing, "read_note", lambda path: paths.append(path) or read_note(path))
    monkeypatch.setattr(partial_index, "MAX_FOREGROUND_NOTES", NOTE_LIMIT)
    return paths


def is_indexed(vault):
    try:
        with Index(vault, most_to_read=3):
            return True
    except BacklogError:
        return False


def test_start_hook_briefs_from_the_newest_notes_and_indexes_the_rest_later(
    repo, vault, parsed_paths
):
    payload = Transcript(repo.root).build_payload(source="startup")
    output = json.loads(start.handle_session_start(payload))
    briefing = output["hookSpecificOutput"]["additionalContext"]
    assert len(parsed_paths) == NOTE_LIMIT
    assert [f"Verify feature {n}" in briefing for n in range(4)] == [False, False, True, True]
    assert "Test feature" not in briefing
    assert "Incomplete" in briefing
    assert "5 notes are still being indexed" in output["systemMessage"]
    assert load_job(get_session_record_path(payload["session_id"])).start.head

    wait_until(lambda: is_indexed(vault))
    output = start.handle_session_start(payload)
    assert "Verify feature 0" in output
    assert "ncomplete" not in output
