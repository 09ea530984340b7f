import numpy as np
import pytest

from driftwise.logs.repeats import repeated_rows


@pytest.mark.parametrize("instants", [3, 40, 150, 1000])
@pytest.mark.parametrize("kinds", [2, 300])
@pytest.mark.parametrize("shuffled", [False, True])
def test_repeated_rows_are_those_that_a_dictionary_finds(instants, kinds, shuffled):
    rng = np.random.default_rng(instants)
    times, cells = np.sort(rng.integers(0, instants, 300)), rng.integers(0, kinds, (2, 300)).astype(float)
    cells[:, rng.random(300) < 0.2] = np.nan
    order = rng.permutation(300) if shuffled else slice(None)
    equals = {}
    for row, cell in enumerate(cells.T[order]):
        equals.setdefault((row >= 100, times[row], str(cell)), []).append(row)
    expected = {row: rows[0] for rows in equals.values() if len(rows) > 1 for row in rows}
    found = repeated_rows(times, np.array([0, 100]), order, list(cells))
    assert expected and dict(zip(*found, strict=True)) == expected


@pytest.mark.parametrize("apart", [1, 2, 15, 16, 17])
@pytest.mark.parametrize("value", [-1, np.nan])
def test_one_repeat_is_found_at_any_distance_within_its_instant(apart, value):
    times, cells = np.arange(60) // (apart + 1), np.arange(60.0)
    cells[[0, apart]] = value
    assert sorted(repeated_rows(times, np.array([0]), slice(None), [cells]).rows) == [0, apart]
