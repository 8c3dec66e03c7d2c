import pytest

from files_samples import Bench


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
