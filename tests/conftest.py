import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.classification import is_integration_test
from tests.fork_server import ForkServer
from tests.support import Repo

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_xdist_auto_num_workers():
    """Oversubscribe the CPUs, because tests often block on `fsync`, timers and child processes."""
    return min(2 * os.process_cpu_count(), 16)


def pytest_itemcollected(item):
    if is_integration_test(item):
        item.add_marker("integration")


def build_environment(home):
    return {
        "HOME": str(home),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
        "LANG": "C.UTF-8",
        "TERM": "xterm-256color",
        "TZ": "UTC",
        "GIT_CONFIG_NOSYSTEM": "1",
        # Compiling the scanner's rules takes seconds, so tests share them.
        "KF_RULE_CACHE_DIR": str(Path(__file__).parent.parent / ".cache/scanner"),
    }


@pytest.fixture(autouse=True, scope="session")
def fork_server(tmp_path_factory):
    ForkServer.current = ForkServer(build_environment(tmp_path_factory.mktemp("fork-server")))
    yield
    ForkServer.current.close()


@pytest.fixture(autouse=True)
def unfreeze_heap():
    """Undo the `gc.freeze()` of an in-process `main`, which hides objects from Hypothesis."""
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Give every test a temporary HOME and an isolated environment."""
    home = tmp_path_factory.mktemp("home")
    (home / ".gitconfig").write_text(
        "[user]\nname = Dev\nemail = dev@example.com\n[init]\ndefaultBranch = main\n"
    )
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    for name, value in build_environment(home).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """A repository named shop, with one commit and a remote, as the working directory."""
    repo = Repo.create_repo(tmp_path / "shop", remote="https://example.com/acme/shop.git")
    monkeypatch.chdir(repo.root)
    return repo


@pytest.fixture
def vault(tmp_path, monkeypatch):
    """An empty vault that every command uses."""
    vault = tmp_path / "vault"
    vault.mkdir()
    monkeypatch.setenv("PASSDOWN_VAULT", str(vault))
    return vault
