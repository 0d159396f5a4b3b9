"""Test helpers: real git repositories, synthetic transcripts and command runners."""

import json
import os
import re
import subprocess
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

from passdown.config.settings import get_settings_path
from passdown.state.jobs import get_queue_directory
from tests.fork_server import run_command


class Repo:
    """A git repository in a temporary directory."""

    def __init__(self, root):
        self.root = Path(root)

    @classmethod
    def create_repo(cls, root, *, remote=None, commit=True, init_args=()):
        repo = cls(root)
        repo.root.mkdir(parents=True)
        repo.run_git("init", "-q", *init_args)
        if remote:
            repo.run_git("remote", "add", "origin", remote)
        if commit:
            repo.commit_files({"README.md": f"{root}\n"}, "Initial commit")
        return repo

    def run_git(self, *args):
        process = subprocess.run(["git", *args], cwd=self.root, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    def write_file(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def commit_files(self, files, message="Change"):
        for name, text in files.items():
            self.write_file(name, text)
        self.run_git("add", "--", *files)
        self.run_git("commit", "-q", "-m", message)
        return self.run_git("rev-parse", "HEAD")


class Transcript:
    """Writes a Claude Code transcript at the client's path, with records one minute apart."""

    def __init__(self, cwd, *, session_id=None, branch="main", start=None):
        self.cwd = str(cwd)
        self.id = session_id or str(uuid.uuid4())
        self.branch = branch
        self.clock = time.time() - 3600 if start is None else start
        self.parent = None
        directory = Path.home() / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", self.cwd)
        directory.mkdir(parents=True, exist_ok=True)
        self.path = directory / f"{self.id}.jsonl"

    def add_record(self, role, content, **extra):
        self.clock += 60
        record_id = str(uuid.uuid4())
        row = {
            "type": role,
            "uuid": record_id,
            "parentUuid": self.parent,
            "sessionId": self.id,
            "timestamp": f"{datetime.fromtimestamp(self.clock, UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3]
            + "Z",
            "cwd": self.cwd,
            "gitBranch": self.branch,
            "message": {"role": role, "id": f"msg_{record_id}", "content": content},
            **extra,
        }
        self.parent = record_id
        with self.path.open("a") as out:
            out.write(json.dumps(row) + "\n")
        return self

    def add_prompt(self, text):
        return self.add_record("user", text)

    def add_reply(self, text):
        return self.add_record("assistant", [{"type": "text", "text": text}])

    def add_tool_call(
        self, name, arguments, output="ok", *, failed=False, result=None, action=None
    ):
        """Record a call and its result. `action` runs between the two."""
        call_id = self.last_call_id = f"toolu_{uuid.uuid4().hex}"
        self.add_record(
            "assistant", [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}]
        )
        if action:
            action()
        block = {
            "type": "tool_result",
            "tool_use_id": call_id,
            "content": output,
            "is_error": failed,
        }
        return self.add_record("user", [block], toolUseResult=result or output)

    def add_command(self, text, output="ok", *, failed=False):
        if failed:
            return self.add_tool_call(
                "Bash", {"command": text}, f"Exit code 1\n{output}", failed=True
            )
        return self.add_tool_call(
            "Bash", {"command": text}, output, result={"stdout": output, "stderr": ""}
        )

    def write_file(self, name, content):
        """Write `content` to the file `name`, and record the Write tool call."""
        path = Path(self.cwd, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        original = path.read_text(errors="replace") if path.is_file() else None
        kind = "create" if original is None else "update"
        result = {"type": kind, "filePath": str(path), "originalFile": original}
        arguments = {"file_path": str(path), "content": content}
        return self.add_tool_call(
            "Write", arguments, result=result, action=lambda: path.write_text(content)
        )

    def build_payload(self, **extra):
        return {"session_id": self.id, "transcript_path": str(self.path), "cwd": self.cwd, **extra}


def run_passdown(*args, stdin="", cwd=None, status=0):
    """Run the command in a separate process and check its exit status."""
    command = ["passdown", *map(str, args)]
    process = run_command(command, stdin=stdin, cwd=cwd)
    assert process.returncode == status, process.stdout + process.stderr
    assert "Traceback" not in process.stderr
    return process


def invoke_hook(event, payload, **env):
    """Run `passdown-hook` for `event` with `payload` on stdin, and return its stdout."""
    process = subprocess.run(
        ["passdown-hook", event],
        input=json.dumps(payload),
        env={**os.environ, **env},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def list_notes(vault):
    return sorted(Path(vault).glob("sessions/*/*/*.md"))


def wait_until(condition, seconds=60):
    """Poll `condition` until it is truthy and return its value. Fail after `seconds`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition not met within {seconds} seconds"
        time.sleep(0.05)
    return result


def write_settings(text):
    get_settings_path().parent.mkdir(parents=True, exist_ok=True)
    get_settings_path().write_bytes(text.encode())


def wait_for_worker():
    """Wait until the job queue is empty and this test's workers have exited."""
    wait_until(lambda: not any(get_queue_directory().glob("*.json")), 300)
    wait_until(lambda: not any(map(_is_test_worker, Path("/proc").glob("[0-9]*"))), 300)


def _is_test_worker(process):
    try:
        if b"passdown.maintenance.worker" not in (process / "cmdline").read_bytes().split(b"\0"):
            return False
        return f"HOME={Path.home()}".encode() in (process / "environ").read_bytes().split(b"\0")
    except OSError:
        return False


def read_stored_bytes(*directories):
    """Return the bytes of all files under HOME and `directories`, except client transcripts."""
    paths = (
        path for directory in (Path.home(), *directories) for path in Path(directory).rglob("*")
    )
    return b"\n".join(p.read_bytes() for p in paths if p.is_file() and p.suffix != ".jsonl")
