import pytest

from passdown.drafting.draft import build_draft
from passdown.drafting.ranking import WEIGHTS_PATH, load_weights
from tests.drafting.support import (
    EDIT,
    draft_events,
    get_kept_texts,
    make_answer,
    make_prompt,
    make_reply,
    make_session,
    make_weights,
)

START = (make_prompt("the export job is slow"), make_reply("It loads every row into memory."))
NUMBERED = "Two ways:\n\n1. Stream rows through a cursor\n2. Page by primary key\n\nWhich one?"
LETTERED = "## Option A: Streaming\nUse a cursor.\n## Option B: Paging\nPage by primary key."


def get_choices(proposal, reply):
    """Return the decisions whose evidence is both the agent's proposal and the user's reply."""
    draft = draft_events(START[0], make_reply(proposal), make_prompt(reply), EDIT)
    speakers = ["agent", "operator"]
    return {i.text for i in draft.decisions if [q.speaker for q in i.evidence] == speakers}


@pytest.mark.parametrize("reply", ["2", "option 2", "ok, let's go with 2", "2 please", "方案 2"])
def test_choice_by_number_becomes_that_option(reply):
    assert get_choices(NUMBERED, reply) == {"Page by primary key."}


@pytest.mark.parametrize(
    ("proposal", "reply", "expected"),
    [
        (LETTERED, "B", {"Paging: Page by primary key."}),
        (NUMBERED, "not option 2", set()),
        (NUMBERED, "why option 2?", set()),
        (NUMBERED, "yes", set()),
        ("Want me to store cursors in Postgres?", "yes please", {"Store cursors in Postgres."}),
        ("Want me to store cursors in Postgres?", "no", set()),
        ("Should I store cursors in Postgres or Redis?", "yes", set()),
        ("Cursors belong in Postgres. Agree?", "yes", {"Cursors belong in Postgres."}),
        (
            "1. Should failed uploads be retried?\n2. Keep the legacy endpoint?",
            "1. yes\n2. no, drop it",
            {"Should failed uploads be retried? Yes.", "Keep the legacy endpoint? No, drop it."},
        ),
    ],
)
def test_choice_by_short_reply_becomes_what_it_accepts(proposal, reply, expected):
    assert get_choices(proposal, reply) == expected


def test_tool_answer_has_question_and_description_and_is_not_stated():
    asked = "Where should export files be stored?"
    options = {"Object_storage_(Recommended)": "Survives a redeploy.", "Local_disk": "Simple."}
    draft = draft_events(*START, make_answer(asked, "Object storage (Recommended)", **options))
    item = draft.decisions[0]
    assert item.text == f"{asked} Object storage (Survives a redeploy)."
    assert item.confidence != "stated"
    assert [quote.speaker for quote in item.evidence] == ["agent", "operator"]


def test_tool_answer_about_session_control_is_not_kept():
    draft = draft_events(
        *START,
        make_answer("Which area next?", "Next area", Next_area=""),
        make_answer("Shall I continue with the rest?", "Yes", Yes=""),
    )
    assert get_kept_texts(draft, "decisions") == []


def test_tool_answer_to_repeated_question_replaces_first():
    asked = "Which format should exports use?"
    draft = draft_events(make_answer(asked, "CSV"), make_answer(asked, "Parquet"))
    assert [item.text for item in draft.decisions] == [f"{asked} Parquet."]


@pytest.mark.parametrize(
    ("weight", "expected"),
    [(-9, []), (0, [(False, "speculation")]), (3.5, [(True, "medium")]), (9, [(True, "high")])],
)
def test_item_probability_sets_visibility_and_confidence(weight, expected):
    session = make_session(make_prompt("never log request bodies"))
    draft = build_draft(session, make_weights(never=weight))
    assert [(item.kept, item.confidence) for item in draft.decisions] == expected


def test_decision_restated_in_same_turn_is_kept_once():
    session = make_session(
        make_prompt("never log request bodies"), make_reply("Payloads never appear in output.")
    )
    assert len(build_draft(session, make_weights(never=9)).get_kept("decisions")) == 1


def test_decision_reversed_by_later_prompt_is_dropped():
    prompts = ("use Redis for the queue", "use Postgres for the queue")
    draft = build_draft(make_session(*map(make_prompt, prompts)), make_weights(use=9))
    assert [item.text for item in draft.decisions] == ["Use Postgres for the queue."]


def test_decisions_from_pasted_log_are_not_offered():
    log = "12:00:01 WARN never use this API, use v2 instead\n```\nDo not use eval, use ast\n```"
    assert draft_events(make_prompt(log), EDIT).decisions == ()


def test_packaged_weights_rank_choice_and_open_work_first():
    draft = draft_events(
        *START,
        make_prompt("let's use msgpack instead of JSON, and don't compress it"),
        EDIT,
        make_reply(
            "The export is faster.\n\nAll tests pass.\n\nYou still need to deploy the worker."
        ),
    )
    assert "msgpack" in draft.decisions[0].text
    assert "deploy the worker" in draft.follow_ups[0].text


def test_packaged_weights_are_small_and_hold_only_lowercase_words():
    assert WEIGHTS_PATH.stat().st_size < 1_000_000
    words = {
        word
        for tables in load_weights().values()
        for table, weights in tables.items()
        if not table.startswith("structure/")
        for name in weights
        for word in name.split()
    }
    assert len(words) > 500
    assert all(word.replace("'", "").isalpha() and word.islower() for word in words - {"^"})
