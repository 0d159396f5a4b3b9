import pytest


@pytest.fixture(autouse=True)
def _own_vault(vault):
    pass
