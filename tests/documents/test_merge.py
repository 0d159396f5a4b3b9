"""Merging a review's changes with concurrent edits to the note on disk."""

from msgspec.structs import replace

from passdown.documents.note import Note
from passdown.documents.note_edit import MergeConflict, apply_draft, find_conflicts
from passdown.model import Item
from tests.documents.support import TEXT

BASE = Note(TEXT).draft


def list_item_texts(note, kind):
    return [item.text for item in note.draft.get_items(kind)]


def merge_changes(on_disk, **changes):
    return Note(apply_draft(Note(on_disk), BASE, replace(BASE, **changes), {}))


def test_apply_draft_on_crlf_file_changes_only_edited_line():
    on_disk = "\ufeff" + TEXT.replace("\n", "\r\n")
    first, second = BASE.decisions
    note = merge_changes(on_disk, decisions=(replace(first, text="Use Redis"), second))
    assert note.text == on_disk.replace("Keep the queue in [[Postgres]]", "Use Redis")


def test_apply_draft_preserves_edits_on_disk():
    on_disk = TEXT.replace("- [ ] Close", "My own aside.\n\n- [x] Close").replace(
        "- Check the index", "- Check the index\n  - on run_at\n- [ ] Typed by hand"
    )
    closing, checking = BASE.follow_ups
    note = merge_changes(on_disk, follow_ups=(Item("New", state="open"), checking, closing))
    assert list_item_texts(note, "follow_ups") == [
        "New",
        checking.text,
        closing.text,
        "Typed by hand",
    ]
    assert note.draft.follow_ups[2].state == "done"
    assert "My own aside." in note.text
    assert "- Check the index\n  - on run_at\n" in note.text


def test_apply_draft_does_not_restore_item_deleted_on_disk():
    on_disk = TEXT.replace("- Check the index\n\n", "")
    note = merge_changes(on_disk, follow_ups=BASE.follow_ups[::-1])
    assert list_item_texts(note, "follow_ups") == ["Close #7 once deployed"]


def test_apply_draft_with_conflict_keeps_both_versions():
    on_disk = TEXT.replace("Tests pass.", "Tests fail.").replace("once deployed", "on Friday")
    closing = replace(BASE.follow_ups[0], text="Close it now")
    changes = {"summary": "Mine.", "follow_ups": (closing,)}
    assert find_conflicts(Note(on_disk), BASE, replace(BASE, **changes)) == [
        MergeConflict("summary", "Mine.", "Failed jobs now retry from Postgres. Tests fail."),
        MergeConflict("follow_ups", "Close it now", "Close #7 on Friday"),
    ]
    text = merge_changes(on_disk, **changes).text
    assert all(kept in text for kept in ("Mine.", "Tests fail.", "Close it now", "on Friday"))


def test_apply_draft_removes_and_restores_emptied_sections():
    emptied = merge_changes(TEXT, decisions=(), questions=(), insights=(), context="")
    assert "## Decisions\n\n_None._\n" in emptied.text
    assert "###" not in emptied.text
    assert apply_draft(emptied, emptied.draft, BASE, {"Postgres": "Postgres"}) == TEXT
