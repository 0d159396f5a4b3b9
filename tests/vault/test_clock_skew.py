"""A note written under a clock that was a year ahead."""

import json
import time

from tests.support import Transcript, run_passdown

YEAR_SECONDS = 365 * 86400


def capture_session(repo, title, start=None, branch="main"):
    transcript = Transcript(repo.root, start=start, branch=branch)
    run_passdown(
        "capture", transcript.add_prompt(title).add_reply(f"Follow-up: Check {title}.").path
    )


def get_status():
    return json.loads(run_passdown("status", "--json").stdout)


def test_future_dated_note_sorts_after_other_notes(repo, vault):
    capture_session(repo, "Wrong clock", time.time() + YEAR_SECONDS)
    capture_session(repo, "Newest work")
    status = get_status()
    assert "Newest work" in status["last"]["title"]
    assert [note["title"] for note in status["recent"]] == ["Newest work", "Wrong clock"]
    assert [item["text"] for item in status["next"]] == ["Check Newest work.", "Check Wrong clock."]

    run_passdown("todo", "add", "Rotate the keys")
    (added,) = (item for item in get_status()["next"] if item["text"] == "Rotate the keys")
    assert added["note"] == status["last"]["note"]


def test_future_dated_note_alone_is_labelled(repo, vault):
    capture_session(repo, "Wrong clock", time.time() + YEAR_SECONDS)
    assert "Where you left off (dated in the future" in run_passdown("status").stdout
