"""Builders for small sessions and their drafts."""

from passdown.drafting.draft import draft_session
from passdown.model import Event, Option, Session


def make_prompt(text):
    return {"kind": "prompt", "text": text}


def make_reply(text):
    return {"kind": "reply", "text": text}


def make_answer(question, text, **options):
    offered = tuple(Option(label.replace("_", " "), why) for label, why in options.items())
    return {"kind": "answer", "text": text, "detail": question, "options": offered}


def make_event(kind, text="", **fields):
    return {"kind": kind, "text": text, **fields}


EDIT = make_event("edit", "/repo/app.py")


def make_session(*events, **fields):
    numbered = (Event(record=f"r{n}", at=100.0 + n, **one) for n, one in enumerate(events))
    return Session("s1", "claude-code", tuple(numbered), **fields)


def draft_events(*events, **fields):
    return draft_session(make_session(*events, **fields))


def get_kept_texts(draft, kind):
    return [item.text for item in draft.get_kept(kind)]


def make_weights(**word_weights):
    """Return ranker weights under which a decision's logit depends only on the given words."""
    tables = {"bias/all": {"bias": -2.0}, "words/user": word_weights, "words/agent": word_weights}
    return {
        "decisions": tables,
        "follow_ups": {"bias/all": {"bias": -9.0}},
        "goal": {},
        "outcome": {},
    }
