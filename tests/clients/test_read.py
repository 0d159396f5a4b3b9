import json
import os
import re
import shutil
import subprocess
import sys
import tracemalloc

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from passdown.clients.locate import find_transcript, iter_transcripts
from passdown.clients.parsing import builder, jsonl
from passdown.errors import TranscriptError
from passdown.transcripts.read import read_session, read_session_metadata
from tests.clients.support import (
    SAMPLES,
    append_rows,
    find_sample,
    read_event_texts,
    read_events,
)
from tests.redact.secrets import generate_secrets

MAIN_SAMPLES = [
    find_sample("claude-edits"),
    find_sample("claude-plan"),
    find_sample("claude-compact", "4ba2"),
    find_sample("codex"),
    find_sample("codex-direct"),
]
TOKEN = generate_secrets()[0][1]


@pytest.mark.parametrize("read", [read_session, read_session_metadata])
def test_read_session_rejects_non_file_path(read, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "missing", tmp_path, tmp_path / "pipe"):
        with pytest.raises(TranscriptError, match="no transcript at"):
            read(path)


@pytest.mark.parametrize(
    "content",
    [
        b"# Notes\n",
        b"\xff\xfe\x00binary",
        b'{"role": "user", "text": "hi"}\n',
        b"[1, 2]\n",
        b'{"type": "mode"}\n{"type": "turn", "sessionId": "s"}\n',
        b'{"type": "user", "message": 5}\n',
    ],
)
def test_read_session_without_recognised_turn_raises(tmp_path, content):
    (path := tmp_path / "a.jsonl").write_bytes(content)
    with pytest.raises(TranscriptError, match="no recognised turn"):
        read_session(path)


@pytest.mark.parametrize("content", ["", "\n\n", '{"type": "mode"}\n'])
def test_read_session_idle_transcript_has_no_events(tmp_path, content):
    (path := tmp_path / "idle_1.jsonl").write_text(content)
    assert (read_session(path).id, read_session(path).events) == ("idle_1", ())


def test_read_session_skips_only_corrupt_records(chat):
    chat.add_prompt("One\u2028more")
    first = chat.path.read_bytes()
    with chat.path.open("ab") as out:
        out.write(first + b'{"type": "user", "mess\n' + b"[" * 100_000 + b"\n")
    append_rows(chat.path, {"type": "user", "message": {"content": 5}}, {"type": "hologram"})
    chat.add_record("user", "Cut \udcb2 \\udcb2 🙂", timestamp=5, gitBranch=None)
    chat.add_command("echo \ud83d", "\ud83d", failed=True).add_prompt("caf@")
    chat.path.write_bytes(chat.path.read_bytes().replace(b"caf@", b"caf\xe9"))
    session = read_session(chat.path)
    assert [event.text for event in session.events] == [
        "One\nmore",
        "Cut \ufffd \\udcb2 🙂",
        "echo \ufffd",
        "caf\ufffd",
    ]
    assert (session.skipped_records, session.unknown_records) == (3, {"hologram": 1})


def test_read_session_does_not_deduplicate_masked_ids(chat):
    chat.add_record("user", "One", uuid="REDACTED").add_record("user", "Two", uuid="REDACTED")
    assert len({event.record for event in read_events(chat.path)}) == 2


@pytest.mark.parametrize("path", MAIN_SAMPLES)
def test_read_session_accepts_bom_and_crlf(path, tmp_path):
    copy = tmp_path / "copy.txt"
    copy.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").rstrip())
    session, head = read_session(copy), read_session_metadata(copy)
    assert session.events == read_session(path).events
    assert (session.skipped_records, session.unknown_records) == (0, {})
    assert (head.id, head.agent, head.cwd) == (session.id, session.agent, session.cwd)


@pytest.mark.parametrize("path", MAIN_SAMPLES)
def test_read_session_keeps_event_ids_and_order_as_file_grows(path, tmp_path):
    def list_stable_events(found):
        return [(e.record, e.kind) for e in found if e.kind not in ("todo", "plan", "prompt")]

    whole, copy = read_events(path), tmp_path / "growing.jsonl"
    assert all(re.fullmatch(r"[A-Za-z0-9-]{1,64}", event.record) for event in whole)
    for line in path.read_bytes().splitlines(keepends=True):
        with copy.open("ab") as out:
            out.write(line)
        so_far = read_events(copy)
        assert (
            list_stable_events(so_far)
            == list_stable_events(whole)[: len(list_stable_events(so_far))]
        )
        if any(event.kind == "reply" for event in so_far):
            assert so_far[0] == whole[0]


def iter_json_members(value):
    members = value if isinstance(value, dict) else range(len(value))
    for key in members:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from iter_json_members(value[key])


@given(st.sampled_from(MAIN_SAMPLES), st.randoms(use_true_random=True))
def test_read_session_tolerates_any_value_in_any_field(tmp_path, path, rng):
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    intact = json.loads(json.dumps(rows[-8:]))
    for holder, key in rng.sample(
        [member for row in rows[1:] for member in iter_json_members(row)], 150
    ):
        holder[key] = rng.choice([None, 5, True, "", "\ud800'\"", [], [5], {}, {"a": [None]}])
    (copy := tmp_path / "odd.jsonl").write_text("")
    append_rows(copy, *rows, *intact)
    session = read_session(copy)
    assert msgspec.json.decode(msgspec.json.encode(session), type=type(session)) == session


def test_read_session_skips_oversized_record_without_loading_it(chat, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_RECORD_BYTES", 3_000_000)
    chat.add_prompt("Before").add_command("cat a", "x" * 700_000).add_prompt(
        "x" * 30_000_000
    ).add_prompt("After")
    tracemalloc.start()
    session = read_session(chat.path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [event.text for event in session.events] == ["Before", "cat a", "After"]
    assert session.skipped_records == 1
    assert peak < 15_000_000


def test_oversized_session_drops_early_messages_but_keeps_marked_lines(chat, monkeypatch):
    monkeypatch.setattr(builder, "MAX_SESSION_BYTES", 500_000)
    monkeypatch.setattr(builder, "_BATCH_CHARS", 50_000)
    for number in range(600):
        chat.add_reply(f"Step {number}. " + "word " * 400).add_tool_call(
            "Edit", {"file_path": "/shop/a.py"}
        )
        if number == 100:
            chat.add_reply("- **Decision:** keep it").add_tool_call(
                "Edit", {"file_path": "/shop/b.py"}
            )
    kept = [event.text for event in read_events(chat.path)]
    assert sum(map(len, kept)) < 500_000
    assert {"- **Decision:** keep it", "/shop/b.py"} < set(kept)
    assert (kept[0][:7], kept[-2][:9]) == ("Step 0.", "Step 599.")


def test_read_session_redacts_every_string_field(chat):
    secrets = generate_secrets()
    chat.branch = f"fix/{TOKEN}"
    for text, secret in secrets:
        chat.add_reply(f"I saw {secret} earlier.").add_prompt(text).add_command(
            text, text, failed=True
        )
        question = {"question": text, "options": [{"label": text, "description": text}]}
        chat.add_tool_call(
            "AskUserQuestion", {"questions": [question]}, result={"answers": {text: text}}
        )
    chat.add_tool_call("Write", {"file_path": f"/shop/{TOKEN}.txt"})
    append_rows(chat.path, {"type": "ai-title", "aiTitle": TOKEN}, {"type": TOKEN})
    session = read_session(chat.path)
    stored = msgspec.json.encode(session).decode()
    assert len(session.events) == 4 * len(secrets) + 1
    assert [secret for _, secret in secrets if secret in stored] == []


@pytest.mark.parametrize("padding", range(960, 1010, 7))
def test_truncation_leaves_no_partial_secret(chat, monkeypatch, padding):
    monkeypatch.setattr(builder, "_BATCH_CHARS", 0)
    bare = "Zq8Lm3Xv7Rt2Wp9K"
    for secret in (TOKEN, bare):
        long = f"{'é' * padding} {secret} {'é' * 3000} {secret} {'é' * padding}"
        chat.add_command(long, f"{secret} {'é' * (padding + 1000)}", failed=True)
    found = read_events(chat.add_prompt(f"The password is {bare}").path, "command")
    for event in found:
        assert max(len(event.text), len(event.detail)) <= builder.MAX_OTHER_CHARS + len(
            builder.TRUNCATION_MARKER
        )
        assert not re.sub(r"[é\s]|\[redacted]|\[…]|Exit|code|\b1\b", "", event.text + event.detail)


def test_long_reply_truncation_keeps_start_and_end(chat):
    ((_, text),) = read_event_texts(
        chat.add_reply("First. " + "word " * 50_000 + "\nFollow-up: last").path
    )
    assert text.startswith("First. ")
    assert text.endswith("\nFollow-up: last")
    assert len(text) <= builder.MAX_PROSE_CHARS + len(builder.TRUNCATION_MARKER)


def test_metadata_read_builds_no_scanner_and_lookup_imports_no_library():
    code = (
        "import sys, pathlib, passdown.clients.locate\n"
        "assert 'msgspec' not in sys.modules\n"
        "from passdown.transcripts.read import read_session_metadata\n"
        "assert read_session_metadata(pathlib.Path(sys.argv[1])).cwd == '/home/dev/shop'\n"
        "assert 'kingfisher_sdk' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, find_sample("codex")], check=True)


def test_transcripts_are_found_in_both_client_directories(tmp_path, monkeypatch):
    assert list(iter_transcripts()) == []
    shutil.copytree(SAMPLES / "claude-subagent", tmp_path / "[claude]")
    shutil.copytree(SAMPLES / "codex", tmp_path / "codex")
    (tmp_path / "codex/archived_sessions").mkdir()
    shutil.copy(find_sample("codex-direct"), tmp_path / "codex/archived_sessions")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "[claude]"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    paths = list(iter_transcripts())
    assert len(paths) == 3
    assert [find_transcript(read_session_metadata(path).id) for path in paths] == paths
    for wrong in ("", "*", "../x", "e2f53bd310c9"):
        assert find_transcript(wrong) is None
