"""Try the real screens on a temporary repository and vault, with a simulated agent.

Your own settings, notes, repositories and git configuration are not read or changed.
"""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from passdown.launcher.run import run_in_terminal
from passdown.system.locations import get_cache_directory

_INHERITED_VARIABLES = (
    *("PATH", "TERM", "TERMINFO", "COLORTERM", "NO_COLOR", "LANG", "LC_ALL", "LC_CTYPE"),
    *("TZ", "VISUAL", "EDITOR", "COLUMNS", "LINES", "PYTHONPATH", "KF_RULE_CACHE_DIR"),
)
_GIT_CONFIG = "[user]\n\tname = Demo\n\temail = demo@example.com\n"


def configure(parser: ArgumentParser) -> None:
    """Add no options: `passdown demo` has none."""


def run(args: Namespace) -> int:
    """Run the demo in a subprocess with a temporary HOME, and return its exit status."""
    with TemporaryDirectory(prefix="passdown-demo-", ignore_cleanup_errors=True) as directory:
        home = Path(directory).resolve()
        (home / ".gitconfig").write_text(_GIT_CONFIG)
        command = [sys.executable, "-P", "-m", "passdown_tui.demo.tour"]
        with run_in_terminal(command, home, _build_demo_env(home), lambda: None) as result:
            return result.status


def _build_demo_env(home: Path) -> dict[str, str]:
    """Build the environment from an allowlist, so that it exposes no user files or keys."""
    env = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    if (rules := get_cache_directory() / "scanner").is_dir():
        env.setdefault("KF_RULE_CACHE_DIR", str(rules))  # Compiling them again takes seconds.
    return env | {"HOME": str(home), "GIT_CONFIG_NOSYSTEM": "1"}
