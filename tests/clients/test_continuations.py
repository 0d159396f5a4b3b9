"""Sessions that were rewound, compressed, imported or moved to another project."""

import json
from compression import zstd

import pytest

from passdown.capture.exclusions import exclude_paused_events
from passdown.clients.locate import find_transcript, iter_transcripts
from passdown.documents.note import read_note
from passdown.drafting.draft import draft_session
from passdown.errors import TranscriptError
from passdown.state.pauses import record_pause
from passdown.transcripts.read import read_session
from tests.clients.support import append_rows, read_event_texts, write_rollout
from tests.support import Repo, Transcript, invoke_hook, list_notes, run_passdown, wait_for_worker


def build_turns(*words):
    return [(f"Decision: Keep the {word} table", f"The {word} table stays.") for word in words]


def list_prompt_words(session):
    return [event.text.split()[3] for event in session.events if event.kind == "prompt"]


def list_decision_words(vault):
    notes = map(read_note, list_notes(vault))
    return sorted(item.text.split()[2] for note in notes for item in note.draft.decisions)


def compress_rollout(path):
    target = path.with_name(f"{path.name}.zst")
    target.write_bytes(zstd.compress(path.read_bytes()))
    path.unlink()
    return target


@pytest.mark.parametrize(
    ("kept_turns", "expected"),
    [(0, ["fee"]), (1, ["cart", "fee"]), (3, ["cart", "tax", "order", "fee"])],
)
def test_codex_second_rewind_keeps_only_retained_turns(kept_turns, expected):
    write_rollout(build_turns("cart", "tax", "user"))
    write_rollout(build_turns("order", "stock"), rewind=1, kept_turns=2)
    path = write_rollout(build_turns("fee"), rewind=2, kept_turns=kept_turns)
    assert list(iter_transcripts()) == [find_transcript("s-1")] == [path]
    assert list_prompt_words(read_session(path)) == expected


@pytest.mark.parametrize("route", ["hook", "checkpoint", "capture", "backfill"])
def test_codex_rewind_gives_one_note_by_every_route(repo, vault, monkeypatch, route):
    first = write_rollout(build_turns("cart", "tax"), cwd=repo.root)
    write_rollout(build_turns("order"), rewind=1, kept_turns=1, cwd=repo.root)
    if route == "hook":
        payload = {"session_id": "s-1", "transcript_path": str(first), "cwd": str(repo.root)}
        invoke_hook("end", payload)
        wait_for_worker()
    elif route == "checkpoint":
        monkeypatch.setenv("CODEX_THREAD_ID", "s-1")
        run_passdown("checkpoint", "--yes", "--no-commit")
    else:
        run_passdown(route, *([first] if route == "capture" else []))
    run_passdown("backfill")
    assert (len(list_notes(vault)), list_decision_words(vault)) == (1, ["cart", "order"])


@pytest.mark.parametrize("route", ["capture", "backfill"])
def test_rewind_after_capture_removes_rewound_items_from_note(repo, vault, route):
    run_passdown("capture", write_rollout(build_turns("cart", "tax", "fee"), cwd=repo.root))
    path = write_rollout(build_turns("order", "fee"), rewind=1, kept_turns=1, cwd=repo.root)
    run_passdown(route, *([path] if route == "capture" else []))
    assert list_decision_words(vault) == ["cart", "fee", "order"]


@pytest.mark.parametrize("is_compressed", [False, True])
def test_pause_across_rewind_excludes_only_paused_turns(is_compressed):
    first = write_rollout(build_turns("cart"))
    record_pause("start", "s-1", "resume", str(first))
    write_rollout(build_turns("tax", "user"))
    second = write_rollout(build_turns("order"), rewind=1, kept_turns=2)
    record_pause("end", "s-1", transcript=str(second))
    write_rollout(build_turns("fee"), rewind=1, kept_turns=2)
    if is_compressed:
        first, second = compress_rollout(first), compress_rollout(second)
    assert list_prompt_words(exclude_paused_events(read_session(second))) == ["cart", "fee"]


def test_backfill_reads_compressed_rollout_once(repo, vault):
    path = write_rollout(build_turns("cart"), cwd=repo.root)
    run_passdown("backfill")
    compress_rollout(write_rollout(build_turns("tax"), cwd=repo.root))
    run_passdown("backfill")
    assert not path.exists()
    assert list_decision_words(vault) == ["cart", "tax"]


def test_read_session_truncated_compressed_rollout_raises():
    path = compress_rollout(write_rollout(build_turns("cart")))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(TranscriptError, match="Cannot read"):
        read_session(path)


def test_codex_failed_turn_ends_blocked():
    path = write_rollout([("Add tax.",)], error={"message": "The model is at capacity."})
    assert draft_session(read_session(path)).ended == "blocked"


def test_codex_import_omits_tool_output_and_listed_copy(home):
    output = "[external_agent_tool_result]\nDecision: Use NFS.\n[/external_agent_tool_result]"
    turn = ("Add tax.", output, "Tax is added.", "<EXTERNAL SESSION IMPORTED>")
    path = write_rollout([turn], turn_prefix="external-import-turn-")
    assert read_event_texts(path) == [("prompt", "Add tax."), ("reply", "Tax is added.")]
    imports = {"records": [{"source_path": "/a.jsonl", "imported_thread_id": "s-1"}]}
    (home / ".codex/external_agent_session_imports.json").write_text(json.dumps(imports))
    write_rollout([("Add fees.", "Fees are added.")])
    assert read_event_texts(path) == [("prompt", "Add fees."), ("reply", "Fees are added.")]


def write_moved_session(origin, target):
    """Write a session that starts in `origin`, and return it after /cd to `target`."""
    chat = Transcript(target.root)
    chat.add_record("user", "Look around.", cwd=str(origin.root))
    append_rows(chat.path, {"type": "relocated", "relocatedCwd": str(target.root)})
    return chat.add_prompt("Round the total.").write_file("cart.py", "x = 1\n").add_reply("Done.")


@pytest.mark.parametrize("route", ["hook", "backfill"])
def test_claude_moved_session_belongs_to_target_project(repo, vault, tmp_path, route):
    origin = Repo.create_repo(tmp_path / "billing")
    chat = write_moved_session(origin, repo)
    if route == "hook":
        invoke_hook("start", chat.build_payload(cwd=str(origin.root), source="startup"))
        invoke_hook("end", chat.build_payload())
        wait_for_worker()
    else:
        run_passdown("backfill")
    [note] = map(read_note, list_notes(vault))
    assert note.header.repo == "shop"
    assert route == "backfill" or note.draft.files == ("cart.py",)


def test_claude_session_moved_from_opted_out_project_is_not_captured(repo, vault, tmp_path):
    origin = Repo.create_repo(tmp_path / "billing")
    origin.write_file(".claude/end-session-wiki.json", '{"enabled": false}')
    write_moved_session(origin, repo)
    run_passdown("backfill")
    assert not list_notes(vault)
