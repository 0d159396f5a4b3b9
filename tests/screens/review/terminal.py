"""Runs the installed command on a real pseudo-terminal."""

import fcntl
import os
import select
import signal
import subprocess
import termios
from contextlib import contextmanager, suppress


class PtyProcess:
    def __init__(self, process, descriptor):
        self.process = process
        self.output = ""
        self._descriptor = descriptor
        self._match_end = 0

    def send_keys(self, keys):
        os.write(self._descriptor, keys.encode())

    def wait_for_text(self, text):
        """Wait until `text` appears in the output after the previous match."""
        while (index := self.output.find(text, self._match_end)) < 0:
            assert self._read_output(), f"{text!r} never appeared in {self.output[-3000:]!r}"
        self._match_end = index + len(text)

    def wait_for_exit(self):
        while self._read_output():
            pass
        return self.process.wait(60)

    def _read_output(self):
        with suppress(OSError):  # The other end has closed.
            if select.select([self._descriptor], [], [], 90)[0]:
                data = os.read(self._descriptor, 1 << 16)
                self.output += data.decode(errors="replace")
                return bool(data)
        return False


def _set_controlling_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may have been started by `nohup`.


@contextmanager
def run_on_pty(*args, size=(100, 30)):
    master_fd, slave_fd = os.openpty()
    termios.tcsetwinsize(slave_fd, size[::-1])
    process = subprocess.Popen(
        ["passdown", *map(str, args)],
        **dict.fromkeys(("stdin", "stdout", "stderr"), slave_fd),
        env=dict(os.environ),
        start_new_session=True,
        preexec_fn=_set_controlling_terminal,
    )
    os.close(slave_fd)
    try:
        yield PtyProcess(process, master_fd)
    finally:
        process.kill()
        process.wait()
        os.close(master_fd)
