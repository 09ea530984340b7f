"""Held rates, ends and memories give one answer, whether the log is in memory or in files."""

import numpy as np
import polars as pl
import pytest
from log_families import FAMILIES

import driftwise as dw


@pytest.mark.parametrize("holes", [0, 0.05])
@pytest.mark.parametrize("name", FAMILIES)
def test_files_split_by_time_give_what_the_arrays_give(name, holes, tmp_path):
    rng = np.random.default_rng(3)
    case = FAMILIES[name](rng, 3000)
    data, states = case.data, [f"x{i}" for i in range(case.data.states.shape[1])]
    columns = {"time": data.times, "episode": data.episodes, "lump": data.lumps}
    columns["reward"] = None if data.reward_kind == "lump" else data.rewards
    columns["terminal"] = data.terminal if data.fatal is None or not data.fatal.any() else data.fatal
    if data.end_kind == "given":
        columns["end"] = data.times + data.follow_up
    columns = {role: values for role, values in columns.items() if values is not None}
    cells = np.where(rng.random(data.states.shape) < holes, np.nan, data.states)
    cells[-1, 0] = 1e9
    table = pl.DataFrame(columns | dict(zip(states, cells.T, strict=True))).sort("time", maintain_order=True)
    edges = table["time"].search_sorted(np.quantile(data.times, [0.3, 0.7])).to_list()
    for i, (low, high) in enumerate(zip([0, *edges], [*edges, len(table)], strict=True)):
        table[low:high].write_parquet(tmp_path / f"{i}.parquet")
    roles = {role: role for role in columns} | {"state": states}
    expected, found = (
        dw.evaluate(reader(str(tmp_path / "*.parquet"), **roles), discount_rate=case.beta)
        for reader in (dw.read, dw.scan)
    )
    np.testing.assert_allclose(found.interval(case.x), expected.interval(case.x), rtol=1e-6)
    assert found.diagnostics.notes == expected.diagnostics.notes
