"""Handwritten settings are parsed leniently, or rejected with a syntax hint."""

import pytest

from passdown.config.repository import REPO_CONFIG_PATH
from passdown.config.settings import load_settings
from passdown.errors import PassdownError
from passdown.workspace import open_workspace
from tests.support import write_settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('```toml\ntheme = "light"\n```\n', "Line 1 is a code fence"),
        ('\ntheme =\xa0"light"\n', "Line 2 has a no-break space"),
        ("theme = “light”\n", "Line 1 has a curly quote"),
        ("theme = light", "Line 1 needs quotes"),
        ('vault = "C:\\Users\\me"\n', "Line 1 has a Windows path"),
        ("[closure]\r\nsign = True\r\n", "Line 2 needs true or false"),
        ('theme = "light"\ragent = "codex"\r', "Line 1 ends as on an old Mac"),
        ('[keys]\nvault = "~/notes"\n', r"vault is defined under \[keys\]. Move it above"),
        ('[closure]\ntheme = "light"\n', r"theme is defined under \[closure\]"),
        ('\ttheme = "light" # “mine”\n\tagent =\n', r"column \d+\)\.$"),
    ],
)
def test_load_settings_with_syntax_error_gives_hint(text, message):
    write_settings(text)
    with pytest.raises(PassdownError, match=message):
        load_settings()


def test_load_settings_replaces_no_break_spaces_in_agent_command():
    write_settings('agent = "claude\xa0--model\xa0opus"')
    assert load_settings().agent == "claude --model opus"


def test_repo_config_accepts_keys_in_any_case_or_with_hyphens(repo):
    repo.write_file(REPO_CONFIG_PATH, '{"Enabled": false, "dry-run": true}')
    workspace = open_workspace()
    assert workspace.opt_out_reason
    assert workspace.settings.capture.dry_run
