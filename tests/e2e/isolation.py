"""Isolate the real clients from the network and kill their leftover processes. Linux only."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

_NEW_NETWORK, _NEW_USER = 0x40000000, 0x10000000
_SET_CHILD_SUBREAPER = 36
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def isolate_network():
    """Move this process to a network that has only loopback, and adopt its orphans."""
    libc, user, group = ctypes.CDLL(None, use_errno=True), os.geteuid(), os.getegid()
    if libc.unshare(_NEW_NETWORK | (_NEW_USER if user else 0)):
        reason = os.strerror(ctypes.get_errno())
        raise OSError(f"The clients run only in their own network namespace: {reason}")
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def list_child_pids(pid):
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True)
    return [int(child) for child in found.stdout.split()]


def kill_descendants():
    """Kill all descendants, including daemons and detached workers that this process adopted."""
    while pids := list_child_pids(os.getpid()):
        for pid in pids:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
