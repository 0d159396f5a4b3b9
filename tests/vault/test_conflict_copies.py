"""Conflict copies and unreadable notes are left out, and every command says so."""

import json
import os
import shutil

import pytest

from passdown.briefing.warnings import MAX_LISTED_NOTES
from passdown.vault import indexing
from passdown.vault.index import Index
from tests.support import Transcript, invoke_hook, list_notes, run_passdown

COPY_SUFFIXES = [
    ".sync-conflict-20270107-101010-ABCDEFG",
    " (Dev's conflicted copy 2027-01-07)",
    " 2",
    " (Conflicted copy laptop 202701071010)",
    "-LAPTOP",
]
CONFLICT_MARKERS = "\n<<<<<<< HEAD\n- ours\n=======\n- theirs\n>>>>>>> main\n"


@pytest.fixture
def transcript(repo, vault):
    transcript = Transcript(repo.root).add_prompt("Add tax").add_reply("Follow-up: Add jitter.")
    run_passdown("capture", transcript.path)
    return transcript


@pytest.fixture
def note(transcript, vault):
    (note,) = list_notes(vault)
    return note


def copy_note(note, suffix=COPY_SUFFIXES[0]):
    return shutil.copy(note, note.with_stem(note.stem + suffix))


def list_note_paths(vault):
    with Index(vault) as index:
        return [row.path for row in index.notes()]


def list_problems(vault):
    with Index(vault) as index:
        return [row.problem for row in index.find_unreadable()]


def run_json(*arguments):
    return json.loads(run_passdown(*arguments, "--json").stdout)


def test_index_with_copies_of_any_name_lists_only_the_original(note, vault):
    copies = [copy_note(note, suffix) for suffix in [*COPY_SUFFIXES, "-2"]]
    (vault / "sessions/old").mkdir()
    copies += [shutil.copy(note, vault / "sessions" / name) for name in ("a.md", "old")]
    for _ in range(2):
        with Index(vault) as index:
            assert [row.path for row in index.notes()] == [str(note)]
            assert {row.path for row in index.find_unreadable()} == set(map(str, copies))
        shutil.rmtree(index._database.path.parent)


def test_index_conflict_copy_is_used_only_while_original_is_missing(note, vault, tmp_path):
    first_copy, _ = copy_note(note, " 2"), copy_note(note, " 3")
    assert list_note_paths(vault) == [str(note)]
    note.rename(tmp_path / "moved.md")
    assert list_note_paths(vault) == [str(first_copy)]
    assert [item["text"] for item in run_json("todo", "list")] == ["Add jitter."]
    (tmp_path / "moved.md").rename(note)
    assert list_note_paths(vault) == [str(note)]


def test_index_recognises_copies_of_a_note_without_a_session(repo, vault):
    run_passdown("todo", "add", "Rotate the keys")
    (note,) = list_notes(vault)
    for suffix in COPY_SUFFIXES:
        copy_note(note, suffix)
    assert list_note_paths(vault) == [str(note)]


def test_commands_use_the_original_and_never_write_to_the_copy(note, transcript, vault):
    copy = copy_note(note)
    copy.write_text(copy_text := note.read_text().replace("Add jitter", "Stale text"))
    (item,) = run_json("todo", "list")
    assert item["text"] == "Add jitter."
    assert len(run_json("status")["recent"]) == len(run_json("search", "tax")) == 1
    run_passdown("hubs")
    outputs = [run_passdown("log", "--json").stdout, (vault / "sessions/_index.md").read_text()]
    assert all(note.stem in text and copy.stem not in text for text in outputs)

    run_passdown("todo", "add", "Renew the certificate")
    transcript.add_prompt("Add the jitter").add_reply(f"Done: {item['id']}")
    run_passdown("checkpoint", "--yes", "--transcript", transcript.path)
    assert "Renew the certificate" in note.read_text()
    assert "[x] Add jitter" in note.read_text()
    assert copy.read_text() == copy_text


def test_capture_with_an_unreadable_copy_still_writes_new_events(note, transcript, vault):
    copy_note(note).write_text(note.read_text() + CONFLICT_MARKERS)
    transcript.add_prompt("Add rounding").add_reply("Decision: Round half up.")
    run_passdown("capture", transcript.path)
    assert len(list_note_paths(vault)) == 2


def test_forget_lists_and_deletes_readable_and_unreadable_copies(note, transcript, vault):
    copy = copy_note(note)
    copy_note(note, " 2").write_text(note.read_text() + CONFLICT_MARKERS)
    assert str(copy) in run_passdown("forget", transcript.id, "--yes").stdout
    assert not list_notes(vault)


def test_check_reports_a_copy_as_invalid(note):
    assert f"{copy_note(note)}: error: it is a conflict" in run_passdown("check", status=1).stdout


@pytest.mark.parametrize(
    "command",
    [
        "status",
        "status --json",
        "brief",
        "todo list --json",
        "search tax --json",
        "log --json",
        "why README.md",
        "hubs",
        "backfill --json",
        "capture {transcript} --json",
        "checkpoint --transcript {transcript}",
    ],
)
def test_command_reports_each_skipped_note_once_on_stderr(note, transcript, command):
    copy = copy_note(note)
    damaged = note.with_name("2020-01-01-0000-shop-main.md")
    damaged.write_text(CONFLICT_MARKERS)
    result = run_passdown(*command.format(transcript=transcript.path).split())
    assert result.stderr.count(f"{copy}: it is a conflict copy of {note.name}") == 1
    assert result.stderr.count(f"{damaged}: it contains git conflict markers") == 1
    if "--json" in command:
        json.loads(result.stdout)
    else:
        assert "conflict" not in result.stdout


def test_start_hook_reports_a_copy(note, repo):
    copy_note(note)
    output = json.loads(invoke_hook("start", Transcript(repo.root).build_payload(source="startup")))
    assert "conflict copy" in output["systemMessage"]


def test_report_of_many_copies_is_truncated(note):
    for number in range(MAX_LISTED_NOTES + 3):
        copy_note(note, f" {number}")
    lines = run_passdown("todo", "list").stderr.splitlines()
    assert len(lines) == MAX_LISTED_NOTES + 1
    assert "3 more notes" in lines[-1]


def test_index_retries_a_note_after_an_io_error(note, vault, monkeypatch):
    def raise_io_error(path):
        raise OSError(5, "Input/output error")

    note.touch()
    with monkeypatch.context() as patch:
        patch.setattr(indexing, "read_note", raise_io_error)
        with Index(vault) as index:
            assert [row.problem for row in index.find_unreadable()] == [
                f"{note}: Input/output error."
            ]
    assert list_note_paths(vault) == [str(note)]


@pytest.mark.parametrize("command", ["review", "crystallize"])
def test_command_given_a_copy_fails_and_names_the_original(note, command):
    copy = copy_note(note)
    for target in (copy, copy.stem):
        result = run_passdown(command, target, status=1)
        assert f"conflict copy of {note.name}" in result.stderr


def test_index_with_unreadable_directory_reports_it_until_it_is_readable(note, vault, monkeypatch):
    directory = vault / "sessions/2020"
    directory.mkdir()
    scandir = os.scandir

    def deny_directory(path):  # File modes do not restrict root.
        if path == str(directory):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", deny_directory)
        for _ in range(2):
            assert list_problems(vault) == [f"{directory}: Permission denied."]
            assert list_note_paths(vault) == [str(note)]
    assert list_problems(vault) == []


def test_index_with_icloud_placeholder_reports_the_evicted_note(note, vault):
    note.rename(note.with_name(f".{note.name}.icloud"))
    assert list_problems(vault) == [f"{note}: iCloud has not downloaded it."]
