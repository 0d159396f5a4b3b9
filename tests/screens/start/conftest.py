import pytest

from tests.screens.start.support import install_stub


@pytest.fixture(autouse=True)
def stub_agent(repo, monkeypatch):
    install_stub("claude", monkeypatch=monkeypatch)
