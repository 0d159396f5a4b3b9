import os

import pytest


@pytest.fixture(autouse=True)
def _use_temporary_vault(vault, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # It matters only when the power fails.
