"""Print the exact text that the agent is given at the start of a session here."""

from argparse import ArgumentParser, Namespace

from passdown.api import render_briefing
from passdown_tui.project import open_current_project


def configure(parser: ArgumentParser) -> None:
    """Add no options: `passdown brief` has none."""


def run(args: Namespace) -> int:
    """Print the current project's briefing, if it is not empty."""
    with open_current_project(require_vault=False) as project:
        text = render_briefing(project)
    if text:
        print(text)
    return 0
