"""The benchmarks' generators give input that passdown takes for real."""

import json
import os

import pytest

from benchmarks.transcripts import AGENTS, FAKE_SECRET, write_single_transcript
from benchmarks.vault import NEEDLE, write_repository, write_vault
from tests.support import run_passdown


def test_generated_vault_is_valid(home, vault):
    roots = [home / "code" / name for name in ("one", "two")]
    repositories = [write_repository(root, 20, 15, os.environ) for root in roots]
    write_vault(vault, repositories, notes=30, open_items=12)
    assert "30 files checked, 0 invalid" in run_passdown("check", vault).stdout
    first, second = (
        json.loads(run_passdown("todo", "list", "--json", cwd=r).stdout) for r in roots
    )
    assert [item["state"] for item in first] == ["open"] * 12
    assert first[0]["text"].startswith(NEEDLE)
    assert second == []


@pytest.mark.parametrize("agent", AGENTS)
def test_generated_transcript_is_captured_completely_and_redacted(home, repo, vault, agent):
    write_single_transcript(path := home / "session.jsonl", 0.2, cwd=str(repo.root), agent=agent)
    note = run_passdown("capture", "--dry-run", path).stdout
    assert f"agent: {agent}" in note
    assert "needle0000x" in note
    assert FAKE_SECRET in path.read_text()
    assert FAKE_SECRET not in note
