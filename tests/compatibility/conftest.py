import gc
import time

import pytest

from passdown_tui.cli import main
from tests.compatibility.support import FIXTURE_TIME, create_repository, install_fixtures


@pytest.fixture
def shop(home, monkeypatch):
    """The repository ~/shop with the stored config and vault, on the day of the fixtures."""
    repo = create_repository()
    install_fixtures("config/*", "vault/**", "data/digests/*")
    monkeypatch.chdir(repo.root)
    get_real_time, offset = time.time, FIXTURE_TIME - time.time()
    monkeypatch.setattr(time, "time", lambda: get_real_time() + offset)
    return repo


@pytest.fixture
def run_command(capsys):
    """A function that runs `passdown` in this process and returns its stdout and stderr."""

    def run_in_process(*args, allowed_statuses=(0,)):
        capsys.readouterr()
        status = main(list(map(str, args)))
        output = capsys.readouterr()
        assert status in allowed_statuses, output.out + output.err
        return output

    thresholds = gc.get_threshold()
    yield run_in_process
    gc.set_threshold(*thresholds)  # `main` tunes the garbage collector for a short process.
    gc.unfreeze()
