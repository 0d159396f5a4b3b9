import pytest

from passdown.system.database import split_batches


@pytest.mark.parametrize(("total", "count"), [(0, 0), (1, 1), (250, 1), (251, 2), (100_001, 81)])
def test_split_batches_keeps_every_row_and_bounds_batch_count(total, count):
    rows = list(range(total))
    result = list(split_batches(rows, 250))
    assert len(result) == count
    assert [row for batch in result for row in batch] == rows
