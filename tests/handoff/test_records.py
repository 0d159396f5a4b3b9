"""Adding, closing and reopening records in context files preserves user-written text."""

import pytest

from passdown.documents.naming import derive_id
from passdown.handoff.formats.persona_pages import InsightsLog
from passdown.handoff.formats.records import RecordFile
from passdown.handoff.formats.records_edit import add_records, update_record_state
from passdown.model import Item

DAY = "2027-01-02"
QUESTION_ID = derive_id("Who pays?", "questions")


def set_question_state(text, *, closed, reason=""):
    after = update_record_state(
        text, "questions", QUESTION_ID, closed=closed, day=DAY, reason=reason
    )
    assert [r.closed for r in RecordFile(after, "questions").records if r.id == QUESTION_ID] == [
        closed
    ]
    return after


@pytest.mark.parametrize(
    "layout",
    [
        "### Q1: Who pays?\n**Status**: {}\n",
        "### Q1: Who pays?\n#### Status\n{}\n",
        "| Question | Status |\n|-|-|\n| Who pays? | {} |\n",
    ],
)
def test_update_record_state_replaces_status_and_keeps_comment(layout):
    text = layout.format("Open, waiting on legal")
    for closed in (True, False, True):
        text = set_question_state(text, closed=closed)
    assert text == layout.format(f"Resolved {DAY} (was: Open, waiting on legal)")
    assert set_question_state(layout.format("Open"), closed=True) == layout.format(
        f"Resolved {DAY}"
    )


def test_reopened_question_keeps_previous_answer():
    text = set_question_state(
        "# Questions\n- Who pays?\n\n## Resolved\n", closed=True, reason="The bank"
    )
    assert f"- Who pays?\n  - Was: Resolved {DAY}: The bank\n" in set_question_state(
        text, closed=False
    )


@pytest.mark.parametrize(
    ("text", "closed"),
    [
        ("## Resolved\n- Who pays?\n", False),
        ("- Who pays?\n## Resolved\n### Q1: When?\n", True),
        ("- Who pays?\n\n**2026-01-01**\n## Resolved\n", True),
    ],
)
def test_update_record_state_moves_bullet_to_section_matching_state(text, closed):
    after = set_question_state(text, closed=closed)
    assert len(RecordFile(after, "questions").records) == len(RecordFile(text, "questions").records)


def test_add_records_without_question_mark_round_trips():
    item = Item("Whether to pay", id=derive_id("Whether to pay", "questions"))
    text = add_records("# Unsure\n", "questions", [item], DAY)
    assert [record.id for record in RecordFile(text, "questions").records] == [item.id]


@pytest.mark.parametrize(
    "layout",
    [
        "",
        "1. Use Go\n",
        "## ADR-009: Go\n",
        "## 2026-02-01 — Rust\n\n## 2026-01-01 — Go\n",
        "| # | Decision |\n|-|-|\n| 7 | Use Go |\n",
    ],
)
def test_add_records_in_batch_equals_adding_sequentially(layout):
    items = [
        Item(text, id=derive_id(text, "decisions")) for text in ("Use UTC", "None", "Cap at 8")
    ]
    sequential = layout
    for item in items:
        sequential = add_records(sequential, "decisions", [item], DAY)
    assert add_records(layout, "decisions", items, DAY) == sequential


def test_add_insight_without_active_section_adds_active_entry():
    text = InsightsLog("# Insights\n\n## Superseded\n").add_insight("It locks", DAY, "Session")
    assert [insight.title for insight in InsightsLog(text).active] == ["It locks"]
