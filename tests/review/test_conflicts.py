"""Detecting and resolving text that changed both in a review and on disk."""

import pytest
from msgspec.structs import replace

from passdown.capture.pipeline import capture_now, open_transcript
from passdown.documents.note import read_note
from passdown.documents.note_edit import MergeConflict
from passdown.review.edits import (
    find_review_conflicts,
    redact_disk_text,
    resolve_conflict,
    set_item_text,
    set_prose,
)
from passdown.review.model import write_review
from passdown.review.opening import build_note_review
from passdown.review.storage import leave_review
from tests.support import Transcript

BULLETS = "- Use UTC\n\n- Keep one table\n\n- Stop at eight\n"


@pytest.fixture
def note(repo, vault):
    session = Transcript(repo.root).add_prompt("Add retries.")
    session.write_file("retry.py", "1")
    session.add_reply("Decision: X marks it\nFollow-up: Y marks it\nQuestion: Z marks it?")
    return capture_now(open_transcript(session.path)).note


def edit_on_disk(note, old, new):
    assert old in note.read_text()
    note.write_text(note.read_text().replace(old, new))


def resolve_and_save(review, conflict, side):
    assert find_review_conflicts(review) == [conflict]
    review = resolve_conflict(review, conflict, side)
    assert find_review_conflicts(review) == []
    return read_note(write_review(review, reviewed=True).path).draft


@pytest.fixture
def conflicted_review(note, vault):
    review = build_note_review(vault, note)
    edit_on_disk(note, f"title: {review.draft.title}", "title: Disk")
    return replace(review, draft=set_prose(review.draft, "title", "Mine"))


@pytest.mark.parametrize(
    ("side", "title"), [("yours", "Mine"), ("theirs", "Disk"), ("both", "Mine / Disk")]
)
def test_resolve_conflict_in_title_saves_selected_side(conflicted_review, side, title):
    assert (
        resolve_and_save(conflicted_review, MergeConflict("title", "Mine", "Disk"), side).title
        == title
    )


def test_leaving_review_with_title_conflict_keeps_both_titles(conflicted_review):
    assert read_note(leave_review(conflicted_review)).draft.title == "Mine / Disk"


@pytest.mark.parametrize("side", ["yours", "theirs", "both"])
@pytest.mark.parametrize("theirs", ["Keep three tables", "Shard by customer"])
@pytest.mark.parametrize("kind", ["decisions", "follow_ups", "questions"])
def test_resolve_conflict_in_item_without_id_saves_selected_side(note, vault, kind, theirs, side):
    (entry,) = (entry for entry in read_note(note).entries if entry.kind == kind)
    edit_on_disk(note, note.read_text().split("\n")[entry.bullet.start] + "\n", BULLETS)
    review = build_note_review(vault, note)
    review = replace(review, draft=set_item_text(review.draft, kind, 1, "Keep two tables"))
    edit_on_disk(note, "Keep one table", f"{theirs}\n  - Measured")
    draft = resolve_and_save(review, MergeConflict(kind, "Keep two tables", theirs), side)
    kept = {"yours": ["Keep two tables"], "theirs": [theirs], "both": [theirs, "Keep two tables"]}
    assert [item.text for item in draft.get_items(kind)] == [
        "Use UTC",
        *kept[side],
        "Stop at eight",
    ]
    assert "\n  - Measured\n" in note.read_text()


@pytest.mark.parametrize(
    ("on_disk", "theirs"),
    [
        ("- Keep three tables\n\n- Use UTC\n\n- Log it\n\n- Stop at eight\n", "Keep three tables"),
        ("- Use UTC always\n\n- Keep three tables\n\n- Stop at nine\n", "Keep three tables"),
        ("- Use UTC\n\n- Stop at eight\n\n- Log it\n", None),
        ("- Use UTC\n\n- Stop at nine\n", None),
        ("- Use UTC\n\n- Keep two tables\n\n- Stop at eight\n", None),
    ],
)
def test_find_conflicts_ignores_unrelated_changes_on_disk(note, vault, on_disk, theirs):
    edit_on_disk(note, "- X marks it\n", BULLETS)
    review = build_note_review(vault, note)
    review = replace(review, draft=set_item_text(review.draft, "decisions", 1, "Keep two tables"))
    edit_on_disk(note, BULLETS, on_disk)
    assert [conflict.theirs for conflict in find_review_conflicts(review)] == (
        [theirs] if theirs else []
    )


@pytest.mark.parametrize("side", ["theirs", "both"])
def test_resolve_conflict_keeps_on_disk_secret_out_of_draft(conflicted_review, note, side):
    secret = "Zq8" + "vK2mXp9Lw4Rt"
    edit_on_disk(note, "title: Disk", f"title: Use PGPASSWORD={secret}")
    (conflict,) = find_review_conflicts(conflicted_review)
    review = resolve_conflict(conflicted_review, conflict, side)
    assert find_review_conflicts(review) == []
    assert secret not in review.draft.title + redact_disk_text(conflict)
    assert side == "both" or secret in write_review(review, reviewed=True).after
