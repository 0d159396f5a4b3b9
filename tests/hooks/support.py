"""Helpers that several test modules share."""

import json

from passdown.documents.note import read_note
from tests.support import invoke_hook, list_notes, wait_for_worker

MARKED_REPLY = "Retries work.\nFollow-up: Add jitter"


def run_start_hook(session, source="startup", **env):
    output = invoke_hook("start", session.build_payload(source=source), **env)
    return json.loads(output)["hookSpecificOutput"]["additionalContext"] if output else ""


def run_end_hook(session, **fields):
    assert invoke_hook("end", session.build_payload(**fields)) == ""
    wait_for_worker()


def read_only_note(vault):
    (path,) = list_notes(vault)
    return read_note(path)
