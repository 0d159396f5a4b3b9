"""Helpers that several test modules share."""

from passdown.capture.pipeline import capture_now, open_transcript
from passdown.documents.note import read_note
from tests.support import Transcript, list_notes


def capture_transcript(transcript):
    return capture_now(open_transcript(transcript.path))


def list_decisions(vault):
    return sorted(
        item.text for path in list_notes(vault) for item in read_note(path).draft.decisions
    )


def add_decision(transcript, name):
    return transcript.add_prompt("Go on").add_reply(f"Decision: {name}")


def fork_transcript(parent):
    child = Transcript(parent.cwd, start=parent.clock)
    child.path.write_text(parent.path.read_text().replace(parent.id, child.id))
    child.parent = parent.parent
    return child
