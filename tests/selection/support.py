"""Helpers that several test modules share."""

import subprocess
from pathlib import Path


def run_as_user(repo, command):
    subprocess.run(command, shell=True, cwd=repo.root, check=True)


def append_line(session, name, line, *, records_original=True):
    """Call the Edit tool. For a large file, Claude Code records only the patch."""
    path = Path(session.cwd, name)
    original = path.read_text()
    result = {
        "originalFile": original if records_original else None,
        "structuredPatch": [{"lines": [f"+{line}"]}],
    }
    arguments = {"file_path": str(path)}
    return session.add_tool_call(
        "Edit", arguments, result=result, action=lambda: path.write_text(f"{original}{line}\n")
    )
