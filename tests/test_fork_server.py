"""A forked child must be indistinguishable from the fresh process that it replaces."""

import signal
import subprocess
from functools import partial

import pytest

from tests.fork_server import ForkServer, run_command, wait_for_child


@pytest.mark.parametrize("arguments", [["todo", "list"], ["stauts"], ["check", "missing.md"]])
def test_run_command_in_child_matches_fresh_process(repo, vault, arguments):
    run_command(["passdown", "todo", "add", "Add jitter"])
    command = ["passdown", *arguments]
    expected = subprocess.run(command, input="", capture_output=True, text=True)
    assert vars(run_command(command)) == vars(expected)


def test_wait_for_child_after_sigkill_returns_negative_status():
    child = ForkServer.current.start_child(partial(signal.raise_signal, signal.SIGKILL))
    assert wait_for_child(child) == -signal.SIGKILL


@pytest.mark.parametrize(("name", "expected"), [("LC_ALL", False), ("PASSDOWN_VAULT", True)])
def test_matches_environment_after_change_rejects_only_startup_variable(
    monkeypatch, name, expected
):
    monkeypatch.setenv(name, "C")
    assert ForkServer.current.matches_environment() is expected
