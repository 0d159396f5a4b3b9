"""Every public name of release 0.4.0 still exists. Later releases may add names."""

import argparse
import inspect
import json
import re
import runpy
import shutil
import sys
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest
from textual.dom import DOMNode

from passdown.workspace import open_workspace
from passdown_tui.cli import COMMANDS, build_parser
from passdown_tui.keys import get_all_bindings, get_bindings
from passdown_tui.theming import load_themes
from tests.compatibility.support import (
    FIXTURE_TIME,
    PUBLIC_DIRECTORY,
    install_fixtures,
    list_key_paths,
    read_fixture,
    read_json,
    read_public_names,
)
from tests.support import Transcript, invoke_hook, list_notes

JSON_KEYS = read_public_names("json-keys")
PYTHON_API = read_public_names("python-api")


def install_public_file(name, config_path):
    """Copy `public/<name>` to `config_path`, which is relative to the config directory."""
    path = Path.home() / ".config/passdown" / config_path
    path.parent.mkdir(parents=True, exist_ok=True)
    return (PUBLIC_DIRECTORY / name).copy(path)


def list_command_lines(parser, prefix="passdown"):
    """Return one line for each subcommand, option, choice and positional argument of `parser`."""
    lines, position = {prefix}, 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                lines |= list_command_lines(subparser, f"{prefix} {name}")
        elif not isinstance(action, argparse._HelpAction):
            position += not action.option_strings
            values = action.choices or ["" if action.nargs == 0 else "VALUE"]
            for name in action.option_strings or [f"<{position}>"]:
                lines |= {f"{prefix} {name} {value}".rstrip() for value in values}
    return lines


def list_subclasses(base):
    return [base, *(found for child in base.__subclasses__() for found in list_subclasses(child))]


def collect_json_outputs(run_command):
    """Return the parsed outputs of each command that prints JSON, by command name."""
    outputs = {}

    def collect_output(name, *args):
        output = run_command(*name.split(), *args, "--json", allowed_statuses=(0, 1))
        assert output.out, output.err
        outputs.setdefault(name, []).append(json.loads(output.out))

    transcript, *_ = install_fixtures("transcripts/4*", "transcripts/5*", "shop/**")
    Path("retry.py").write_text("MAX_ATTEMPTS = 4\n")
    install_fixtures("state/owed/*")
    collect_output("status")
    collect_output("todo list")
    collect_output("search", "retry")
    collect_output("why", "retry.py")
    collect_output("log", "--since", "2027-01-01")
    collect_output("capture --dry-run", transcript)
    collect_output("capture", transcript)
    # This session fills `failed`: its note directory is a symlink to a path outside the vault.
    failing = Transcript(Path.cwd(), start=FIXTURE_TIME - 30 * 86400)
    failing.add_prompt("Export the orders.").add_reply("Follow-up: Test the export.")
    (Path.home() / "vault/sessions/2026").symlink_to(Path.cwd())
    collect_output("backfill")
    collect_output("doctor")
    shutil.rmtree(Path.home() / "vault/sessions/2027")
    collect_output("status")  # `handover` is set only if no note is newer than the hand-off files.
    return outputs


def test_json_outputs_keep_keys_and_types(shop, run_command):
    outputs = collect_json_outputs(run_command)
    for name, expected in JSON_KEYS["commands"].items():
        actual = set().union(*map(list_key_paths, outputs[name]))
        assert set(expected) - actual == set(), f"passdown {name} --json"
    check_names = {check["check"] for check in outputs["doctor"][0]["checks"]}
    assert check_names >= set(JSON_KEYS["doctor checks"])


def test_start_hook_output_keeps_keys(shop):
    payload = {"session_id": "new-session", "cwd": str(shop.root), "source": "startup"}
    output = json.loads(invoke_hook("start", payload))
    assert list_key_paths(output) >= set(JSON_KEYS["start hook"])
    assert output["hookSpecificOutput"]["hookEventName"] == "SessionStart"


def test_checkpoint_accepts_every_draft_key(shop, home, run_command):
    draft_path = PUBLIC_DIRECTORY / "checkpoint-draft.json"
    run_command("checkpoint", "--draft", draft_path, "--yes", "--no-commit")
    note_text = list_notes(home / "vault")[-1].read_text()
    expected = [*re.findall(r"marker-\w+", draft_path.read_text()), "interrupted", "(speculation)"]
    assert [text for text in expected if text not in note_text] == []
    assert "omitted-decision" not in note_text
    assert "f-t5zsu5" not in run_command("todo", "list").out


def test_settings_file_keeps_every_key():
    path = install_public_file("config.toml", "config.toml")
    settings = open_workspace().settings
    for name, expected in tomllib.loads(path.read_text()).items():
        actual = getattr(settings, name)
        if isinstance(expected, dict) and name != "keys":
            actual = {key: getattr(actual, key) for key in expected}
        assert json.loads(json.dumps(actual)) == expected


def test_commands_keep_their_options():
    actual = list_command_lines(build_parser(set(COMMANDS)))
    assert set(read_public_names("command-lines")) - actual == set()


def test_binding_ids_still_select_action_methods():
    get_all_bindings()  # Imports every screen and widget class.
    working_ids = {
        binding.id
        for node_class in list_subclasses(DOMNode)
        for binding in get_bindings(node_class)
        if hasattr(node_class, f"action_{binding.action}")
    }
    assert set(read_public_names("binding-ids")) - working_ids == set()


def test_persona_file_keeps_every_key(shop, run_command):
    install_public_file("persona.yaml", "personas/chef.yaml")
    run_command("init", "--persona", "chef")  # An unknown key makes a persona unusable.
    assert json.loads(run_command("status", "--json").out)["persona"] == "Chef"


def test_bundled_personas_and_phases_keep_their_names(shop, run_command):
    names = read_public_names("bundled-names")
    for persona, phase in zip(names["personas"], [*names["phases"], "auto"], strict=True):
        run_command("init", "--persona", persona, "--phase", phase)


def test_theme_file_keeps_every_key():
    path = install_public_file("theme.yaml", "themes/custom.yaml")
    themes, errors = load_themes()
    assert (errors, themes["harbour"].dark) == ([], False)
    assert set(re.findall(r"#\d{6}", path.read_text())) <= set(
        re.findall(r"#\d{6}", repr(themes["harbour"]))
    )
    assert themes.keys() >= set(read_public_names("bundled-names")["themes"])


def test_setup_writes_same_hook_entries_and_skill_paths(home, run_command):
    """Codex trusts a hook by the hash of its entry, so any change would disable the hook."""
    for name in (".claude", ".codex"):
        (home / name).mkdir()
    run_command("setup", "--yes")
    for name in ("claude/settings.json", "codex/hooks.json"):
        expected = read_fixture(name).replace("/usr/local/bin", str(Path(sys.executable).parent))
        actual = read_json(home / f".{name}")["hooks"]
        assert actual.items() >= json.loads(expected)["hooks"].items()
    skill_paths = read_public_names("bundled-names")["skills"]
    assert [path for path in skill_paths if not (home / path).is_file()] == []


@pytest.mark.parametrize(("name", "expected"), PYTHON_API["parameters"].items())
def test_documented_callable_keeps_its_parameters(name, expected):
    assert list(inspect.signature(resolve_name(name)).parameters)[: len(expected)] == expected


@pytest.mark.parametrize(("name", "expected"), PYTHON_API["attributes"].items())
def test_documented_class_keeps_its_attributes(name, expected):
    documented_class = resolve_name(name)
    assert [attribute for attribute in expected if not hasattr(documented_class, attribute)] == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [("capture", "Ticked: "), ("backfill", "1 of 1"), ("table", "Importable: 1")],
)
def test_documented_example_runs(name, expected, shop, monkeypatch, capsys):
    [transcript] = install_fixtures("transcripts/4*")
    decision = r"Decision: Export as Parquet.\n\nFollow-up:"
    transcript.write_text(transcript.read_text().replace("Follow-up:", decision))
    monkeypatch.setattr(sys, "argv", ["example", str(transcript)])
    variables = runpy.run_path(str(PUBLIC_DIRECTORY / f"example-{name}.txt"))
    assert expected in capsys.readouterr().out
    for variable, attributes in PYTHON_API["example variables"].get(name, {}).items():
        assert [each for each in attributes if not hasattr(variables[variable], each)] == []
