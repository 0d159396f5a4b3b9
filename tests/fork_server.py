"""Runs functions in children of a single-threaded process that has passdown and its scanner loaded.

A fresh interpreter spends most of a command's time on imports and on building the scanner.
pytest cannot fork safely itself, because an xdist worker has several threads.
"""

import atexit
import gc
import os
import pickle
import pkgutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile

import passdown
import passdown_tui
from passdown.redact.text import preload_scanner
from passdown_tui.cli import main

# Variables with these prefixes take effect at start-up, so a forked child would ignore a change.
STARTUP_VARIABLE_PREFIXES = ("PYTHON", "LANG", "LC_", "KF_", "TEXTUAL")
# Libraries that take seconds to import, by the only command that needs them.
COMMAND_LIBRARIES = {"crystallize": ["anthropic"]}


class ForkServer:
    """The client of a server process, which starts on first use with `environment`."""

    current = None  # Set for the duration of a pytest session.

    def __init__(self, environment):
        self._environment = environment
        self._process = None
        self._socket, self._server_socket = socket.socketpair()

    def close(self):
        self._socket.close()
        self._server_socket.close()
        if self._process:
            self._process.wait()

    def matches_environment(self):
        """Whether a child would behave like a fresh process under the current `os.environ`."""
        return all(
            os.environ.get(name) == self._environment.get(name)
            for name in {*os.environ, *self._environment}
            if name.startswith(STARTUP_VARIABLE_PREFIXES)
        )

    def start_child(self, function, *, cwd=None, descriptors=(0, 1, 2), libraries=()):
        """Call the picklable `function` in a child with the current `os.environ`.

        Its return value is the exit status. Return a handle for `wait_for_child`.
        """
        if not self._process:
            self._start_server()
        request = (dict(os.environ), os.path.abspath(cwd or "."), pickle.dumps(function))
        channel, child_channel = socket.socketpair()
        with child_channel:
            socket.send_fds(self._socket, [b"\0"], [child_channel.fileno(), *descriptors])
        channel.sendall(pickle.dumps((libraries, request)))
        return channel

    def _start_server(self):
        with self._server_socket:
            descriptor = self._server_socket.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(descriptor)],
                cwd=Path(__file__).parents[__name__.count(".")],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[descriptor],
            )


def wait_for_child(channel):
    """Return the child's exit status, which is negative if a signal killed it."""
    with channel, channel.makefile("rb") as reply:
        return pickle.load(reply)


def run_command(command, *, stdin="", cwd=None):
    """Run a `passdown` command line in a forked child, or else in a fresh process."""
    server = ForkServer.current
    if not (server and server.matches_environment()):
        return subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, text=True)
    with ExitStack() as stack:
        files = [stack.enter_context(TemporaryFile("w+")) for _ in range(3)]
        files[0].write(stdin)
        files[0].seek(0)
        child = server.start_child(
            partial(call_main, command),
            cwd=cwd,
            descriptors=[file.fileno() for file in files],
            libraries=[name for word in command[1:2] for name in COMMAND_LIBRARIES.get(word, [])],
        )
        exit_code = wait_for_child(child)
        for file in files:
            file.seek(0)
        return subprocess.CompletedProcess(command, exit_code, files[1].read(), files[2].read())


def call_main(command):
    sys.argv = [str(Path(sys.executable).with_name(command[0])), *command[1:]]
    return main()


def serve_requests(server_socket):
    for package in (passdown, passdown_tui):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    preload_scanner()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the supervisors.
    while descriptors := socket.recv_fds(server_socket, 1, 4)[1]:
        with open(descriptors[0], "rb", closefd=False) as channel:
            libraries, request = pickle.load(channel)
        for library in libraries:
            import_module(library)
        gc.freeze()  # A collection in the child would copy every inherited page.
        if not os.fork():
            server_socket.close()
            supervise_child(descriptors, *request)
        for descriptor in descriptors:
            os.close(descriptor)


def supervise_child(descriptors, environment, cwd, pickled_function):
    """Fork the child and write its exit status to `descriptors[0]`. Neither process returns."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if pid := os.fork():
        try:
            exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            os.write(descriptors[0], pickle.dumps(exit_code))
        finally:
            os._exit(0)
    for target, descriptor in enumerate(descriptors[1:]):
        os.dup2(descriptor, target)
    for descriptor in descriptors:
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    os.chdir(cwd)
    call_and_exit(pickle.loads(pickled_function))


def call_and_exit(function):
    """Exit as Python does, but skip the module teardown, which takes longer than most commands."""
    result = 1  # The status after an uncaught exception.

    @atexit.register  # It runs after threads are joined and after the child's own handlers.
    def exit_immediately():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(result if isinstance(result, int) else int(result is not None))

    try:
        result = function()
    except SystemExit as error:
        result = error.code
    sys.exit(result)


if __name__ == "__main__":
    serve_requests(socket.socket(fileno=int(sys.argv[1])))
