import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from passdown.capture.pending_jobs import enqueue_detached_sessions, enqueue_idle_sessions
from passdown.repo.changes import take_snapshot
from passdown.repo.checkout import find_checkout
from passdown.state.jobs import (
    Job,
    get_queue_directory,
    get_session_record_path,
    list_live_sessions,
    load_job,
    load_jobs,
    save_job,
)
from passdown.system.processes import get_caller_identity, get_process_identity


def create_daemon_session(repo, boundaries, **changes):
    """A session that began ten minutes ago, and was last written to half a minute ago."""
    rollout, now = Path.home() / "rollout-old.jsonl", take_snapshot(find_checkout(repo.root))
    quoted = {"text": '{"type": "task_complete"}'}
    payloads = [*({"type": edge} for edge in boundaries), quoted]
    rollout.write_text("".join(json.dumps({"payload": payload}) + "\n" for payload in payloads))
    os.utime(rollout, (time.time() - 30,) * 2)
    job = Job("old", str(rollout), str(repo.root), start=now._replace(at=now.at - 600))
    job = job._replace(**changes)
    save_job(get_session_record_path(job.session_id), job)
    return job


@pytest.fixture
def codex():
    """Starts a process that looks like Codex from outside, and returns its identity."""
    with ExitStack() as running:

        def start_process(*options, cwd):
            command = ["codex", "-c", "print(flush=True); input()", *options]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            env = {"PYTHONHOME": sys.base_prefix}
            process = subprocess.Popen(
                command, executable=sys.executable, cwd=cwd, env=env, **pipes
            )
            running.enter_context(process)
            running.callback(process.kill)
            process.stdout.readline()
            return get_process_identity(process.pid)

        yield start_process


@pytest.mark.parametrize(
    ("boundaries", "changes", "ends"),
    [
        (["task_started", "task_complete"], {}, True),
        (["task_started", "turn_aborted"], {}, True),
        (["task_complete", "task_started"], {}, False),
        ([], {}, False),
        (["task_complete"], {"client": get_process_identity(1)}, False),
        (["task_complete"], {"cwd": "/"}, False),
        (["task_complete"], {"session_id": "new"}, False),
    ],
)
def test_only_idle_session_of_same_host_and_worktree_is_ended_once(repo, boundaries, changes, ends):
    job = create_daemon_session(repo, boundaries, **{"client": get_caller_identity()} | changes)
    now = take_snapshot(find_checkout(repo.root))
    for _ in range(2):
        enqueue_idle_sessions(Job("new"), repo.root, now)
    assert [queued.start for queued in load_jobs(get_queue_directory()).values()] == [
        job.start
    ] * ends
    assert load_job(get_session_record_path(job.session_id)).start == (now if ends else job.start)


@pytest.mark.parametrize(
    ("host", "edge", "screen_in", "ends"),
    [
        ("--managed-daemon", "task_complete", None, True),
        ("--managed-daemon", "task_complete", "..", True),
        ("--managed-daemon", "task_complete", ".git", False),
        ("--managed-daemon", "task_started", None, False),
        ("--for-an-editor", "task_complete", None, False),
    ],
)
def test_daemon_session_ends_when_no_codex_ui_is_open(repo, codex, host, edge, screen_in, ends):
    job = create_daemon_session(repo, [edge], client=codex("app-server", host, cwd=repo.root))
    if screen_in:
        codex(cwd=repo.root / screen_in)
    for _ in range(2):
        enqueue_detached_sessions(list_live_sessions())
    assert [queued.start for queued in load_jobs(get_queue_directory()).values()] == [
        job.start
    ] * ends
