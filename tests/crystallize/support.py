import json

from passdown.documents.note import read_note
from tests.e2e.mock_model import Turn

SECRET = "Zq8" + "vK2mXp9Lw4Rt"

LISTS = ("decisions", "follow_ups", "questions", "insights", "lessons", "verdicts")
PROSE = ("title", "preamble", "context", "commit_message")


def make_claim(text, event=1, quote="retries", **extra):
    evidence = [{"event": event, "quote": quote}]
    return {"text": text, "evidence": evidence, "confidence": "high", **extra}


def make_verdict(item_id, outcome, event=1, quote="retries", reason="As the session shows."):
    evidence = [{"event": event, "quote": quote}]
    return {"id": item_id, "outcome": outcome, "reason": reason, "evidence": evidence}


def make_answer_fields(summary="Retries now back off. Tests pass.", **fields):
    empty = {name: [] for name in LISTS} | dict.fromkeys(PROSE, "")
    return {"summary": summary, **empty, **fields}


def make_model_turn(delay=0.0, **fields):
    return Turn(json.dumps(make_answer_fields(**fields)), delay=delay)


def read_item_texts(note, kind):
    return [item.text for item in read_note(note).draft.get_items(kind)]
