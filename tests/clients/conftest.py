import pytest

from tests.support import Transcript


@pytest.fixture
def chat(tmp_path):
    return Transcript(tmp_path / "shop")
