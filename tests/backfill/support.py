"""Helpers that several test modules share."""

import time

from tests.search.support import run_json_command
from tests.support import Transcript

DAY_SECONDS = 86400


def create_past_session(directory, title, *, days_ago=2, last="That is in place.", **options):
    transcript = Transcript(directory, start=time.time() - days_ago * DAY_SECONDS, **options)
    return transcript.add_prompt(title).add_reply("Looking.").add_reply(last)


def run_backfill(*args):
    return run_json_command("backfill", *args)


def import_titles(*args):
    return [note["title"] for note in run_backfill(*args)["notes"]]
