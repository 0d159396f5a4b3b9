"""Files and pipes are UTF-8, whatever the locale says."""

import json

import pytest

from tests.support import Transcript, invoke_hook, list_notes, run_passdown

TEXT = "Rename the café to 日本"


@pytest.mark.parametrize(
    "env",
    [
        {"PYTHONIOENCODING": "cp1252"},
        {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
    ],
)
def test_cli_non_utf8_locale_preserves_non_ascii_text(repo, vault, monkeypatch, env):
    session = Transcript(repo.root).add_prompt("Go").add_reply(f"Follow-up: {TEXT}")
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    run_passdown("capture", session.path)
    assert TEXT.encode() in list_notes(vault)[0].read_bytes()
    assert TEXT in str(json.loads(invoke_hook("start", Transcript(repo.root).build_payload())))
    assert TEXT in run_passdown("status").stdout
