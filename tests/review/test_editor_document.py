import pytest
from hypothesis import given
from hypothesis import strategies as st

from passdown.documents.escape import collapse_whitespace
from passdown.errors import DocumentError
from passdown.model import Draft, Item, Quote
from passdown.review import edits
from passdown.review.editor_document import parse_editor_document, render_editor_document
from passdown.text.sanitize import sanitize_text

EVIDENCE = (Quote("operator", "eight is plenty"),)
DRAFT = Draft(
    title="Retry jitter",
    preamble="Retry jitter. It ran to its end.",
    summary="Added jitter.\n\n## Not a heading",
    summary_confidence="medium",
    decisions=(
        Item("Give up after twelve attempts", confidence="medium", evidence=EVIDENCE),
        Item("Use full jitter"),
        Item("Use rg", kept=False),
    ),
    follow_ups=(Item("Deploy it", id="f-abc123", state="open"), Item("Write docs")),
)


def parse_with_replacement(old, new):
    document = render_editor_document(DRAFT)
    assert old in document
    return parse_editor_document(document.replace(old, new), DRAFT)


@given(
    st.text().map(sanitize_text),
    st.lists(st.text().map(sanitize_text).map(collapse_whitespace).filter(bool), max_size=3),
)
def test_editor_document_without_edits_leaves_draft_unchanged(prose, texts):
    items = tuple(map(Item, texts))
    draft = Draft(title="T", summary=prose, context=prose, decisions=items, follow_ups=items)
    assert parse_editor_document(render_editor_document(draft), draft) == draft


def test_editor_document_with_crlf_and_bom_leaves_draft_unchanged():
    assert (
        parse_editor_document("\ufeff" + render_editor_document(DRAFT).replace("\n", "\r\n"), DRAFT)
        == DRAFT
    )


def test_editor_document_edited_item_keeps_evidence_and_gets_user_origin():
    first, *rest = parse_with_replacement("twelve", "eight").decisions
    assert first == Item("Give up after eight attempts", evidence=EVIDENCE, origin="operator")
    assert tuple(rest) == DRAFT.decisions[1:]


def test_editor_document_edited_and_checked_follow_up_keeps_id():
    item = parse_with_replacement("[ ] Deploy it", "[x] Ship to production").follow_ups[0]
    assert (item.id, item.text, item.state) == ("f-abc123", "Ship to production", "done")


def test_editor_document_omits_deleted_bullet_and_adds_new_one():
    draft = parse_with_replacement("- Use full jitter", "* Log every retry")
    assert [(item.text, item.kept) for item in draft.decisions[1:]] == [
        ("Log every retry", True),
        ("Use full jitter", False),
        ("Use rg", False),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("## Questions", "## Ideas", "heading 'Ideas'"),
        ("## Questions", "## Decisions", "repeats"),
        ("## Questions", "", "'## Questions' is missing"),
        ("## Questions", "## Questions\nWhy?", "is not an item"),
        ("- Use full jitter", "- Use full jitter\n  - a detail", "is not an item"),
        ("## Title", "Stray\n## Title", "above the first heading"),
    ],
)
def test_editor_document_with_invalid_structure_raises_error(old, new, message):
    with pytest.raises(DocumentError, match=message):
        parse_with_replacement(old, new)


def test_set_prose_with_new_title_updates_preamble():
    assert edits.set_prose(DRAFT, "title", "Backoff").preamble == "Backoff. It ran to its end."
    assert edits.set_prose(DRAFT, "title", " ") == DRAFT


def test_insert_item_matching_suggestion_confirms_suggestion():
    draft = edits.insert_item(DRAFT, "decisions", 0, "use RG")
    assert [item.kept for item in draft.decisions] == [True, True, True]
