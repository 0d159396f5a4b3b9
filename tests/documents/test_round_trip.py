"""Any text in any field gives a note that parses back to the same sections and values."""

import re
from pathlib import Path

import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from passdown.documents.escape import collapse_whitespace, escape_markdown, normalize_whitespace
from passdown.documents.metadata import NoteMetadata
from passdown.documents.note import Note, render_note
from passdown.documents.note_check import check_note
from passdown.documents.note_edit import apply_draft
from passdown.model import ITEM_KINDS, Draft, Item
from tests.documents.support import MARKDOWN, texts

nonblank_texts = texts.filter(str.strip)
items = st.lists(
    st.builds(Item, nonblank_texts, confidence=st.sampled_from(["stated", "medium"])), max_size=3
).map(tuple)
drafts = st.builds(
    Draft,
    preamble=nonblank_texts,
    summary=texts,
    context=texts,
    files=st.lists(nonblank_texts.map(collapse_whitespace), max_size=2).map(tuple),
    commands=st.lists(nonblank_texts, max_size=2).map(tuple),
    **dict.fromkeys(ITEM_KINDS, items),
)
HEADER = NoteMetadata(date=1798900000, repo="shop", branch="main", epic="#7")


def assert_note_matches_draft(note, draft):
    for part in ("preamble", "summary", "context"):
        assert getattr(note.draft, part) == normalize_whitespace(getattr(draft, part))
    for kind in ITEM_KINDS:
        expected = [
            (collapse_whitespace(item.text), item.confidence) for item in draft.get_items(kind)
        ]
        assert [(item.text, item.confidence) for item in note.draft.get_items(kind)] == expected
    assert note.draft.files == draft.files
    assert not [finding for finding in check_note(note, Path("x.md")) if finding.is_error]
    assert "<%" not in note.text


@settings(max_examples=200)
@given(drafts, texts)
def test_render_note_with_any_draft_round_trips(draft, last_turn):
    note = Note(render_note(HEADER, draft, last_turn, {}))
    assert_note_matches_draft(note, draft)
    assert list(note.draft.commands) == "\n".join(draft.commands).splitlines()
    assert {item.state for kind in ITEM_KINDS for item in note.draft.get_items(kind)} <= {
        "suggested"
    }


@given(drafts, drafts)
def test_apply_draft_with_any_draft_round_trips(first, second):
    note = Note(render_note(HEADER, first, "", {}))
    assert apply_draft(note, note.draft, note.draft, {}) == note.text
    assert_note_matches_draft(Note(apply_draft(note, note.draft, second, {})), second)


@settings(max_examples=200)
@given(nonblank_texts)
@example("1.10")
@example("2026-01-01")
@example("089")
@example("C:\\new\\temp")
def test_frontmatter_with_any_text_parses_as_strings(text):
    header = replace(HEADER, repo=text, branch=text, worktree=text, title=text, session_id=text)
    note = Note(render_note(header, Draft(preamble="About it."), "", {}))
    assert note.header == header
    loaded = yaml.safe_load("\n".join(note.outline.lines[1 : note.outline.body_start - 1]))
    assert [loaded[key] for key in ("repo", "branch", "title", "session_id")] == [text] * 4
    assert "<%" not in note.text


@settings(max_examples=400)
@given(nonblank_texts)
def test_escaped_markdown_renders_as_only_text_and_inert_code(text):
    tokens = MARKDOWN.parse(escape_markdown(text))
    assert {token.type for token in tokens} == {"paragraph_open", "inline", "paragraph_close"}
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "code_inline", "softbreak"}
    code = [child.content for child in inline if child.type == "code_inline"]
    assert not any(re.match(r"\s*\$?=", span) for span in code)
    rendered = "".join(child.content for child in inline)
    assert re.sub(r"[\s`]", "", rendered) == re.sub(r"[\s`]", "", text)
