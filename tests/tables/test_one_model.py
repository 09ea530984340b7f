"""Arrays, `read` and `scan` make the same log of the same rows, and it is the one that the rules describe."""

import pickle
import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import driftwise as dw
from driftwise.logs.passes import sweep
from driftwise.tables.streaming.partitions import NotStreamableError

NAN = np.nan
FORMS = ["plain", "terminal", "ends", "terminal and ends", "outcome", "event", "lumps alone"]


def random_log(seed):
    """A frame in the order of episode and time, whose column `row` counts the rows; and how to read it."""
    rng = np.random.default_rng(seed)
    form, sizes = FORMS[seed % len(FORMS)], np.append(rng.integers(1, 25, rng.integers(1, 6)), [12, 9])
    episode, n = np.repeat(np.arange(len(sizes)), sizes), sizes.sum()
    t = np.concatenate([rng.integers(9) + np.cumsum(rng.integers(1, 4, size)) for size in sizes]).astype(float)
    last = np.append(np.diff(episode) > 0, True)
    dies = np.append(rng.random(len(sizes) - 2) < 0.5, [True, False])[episode]
    end = t + 0.5 if form == "event" else (t[last] + rng.integers(1, 4, len(sizes)))[episode]
    flag = {"outcome": dies, "event": (dies & last) | (rng.random(n) < 0.15)}.get(form, dies & last)
    rate = rng.choice([0, 0.1, 0.4])

    def holed(values):
        return np.where(rng.random(n) < rate, NAN, values)

    cells = {"t": t, "e": episode, "row": np.arange(n), "dead": flag, "stop": np.where(episode == 1, holed(end), end)}
    cells |= {name: holed(rng.normal(size=n)) for name in ("x", "r", "paid", "u")}
    settings = {"time": "t", "state": ["row", "x"], "episode": "e"}
    if form == "lumps alone":
        settings |= {"lump": "paid"}
    else:
        settings |= {"reward": "r", "reward_kind": str(rng.choice(["rate", "rate", "sampled", "held", "amount"]))}
        settings |= {name: column for name, column in (("lump", "paid"), ("action", "u")) if rng.random() < 0.2}
    settings |= {} if form in ("plain", "ends") else {"terminal": "dead"}
    settings |= {"end": "stop"} if form in ("ends", "terminal and ends", "outcome", "event") else {}
    return pl.DataFrame(cells), settings, form, rng


def as_arrays(frame, settings):
    roles = {"reward": "rewards", "lump": "lumps", "end": "ends", "action": "actions", "terminal": "terminal"}
    arrays = {name: frame[settings[role]].to_numpy() for role, name in roles.items() if role in settings}
    states, kind = frame[settings["state"]].to_numpy(), settings.get("reward_kind", "rate")
    return dw.Trajectories(frame["t"].to_numpy(), states, episodes=frame["e"].to_numpy(), reward_kind=kind, **arrays)


def by_the_rules(frame, settings, form):
    """For each kept row: its number, whether a run starts there, follow_up, fatal and skips."""
    fragile = "lump" in settings or "action" in settings or settings["reward_kind"] in ("held", "amount")
    inferred = form == "lumps alone" and frame.group_by("e").agg(pl.col("t").min())["t"].n_unique() > 1
    kept = []
    for episode in frame.partition_by("e"):
        latest, skipped = None, False
        for cell in episode.iter_rows(named=True):
            over = "terminal" in settings and cell["dead"] and form not in ("outcome", "event")
            if over or not np.isnan(cell["x"] + (cell["r"] if "reward" in settings else 0)):
                latest = [cell["t"], latest is None, NAN, False, skipped and latest is not None]
                kept.append(latest)
                since, skipped = NAN if over else cell["t"], False
            else:
                latest, skipped = None if fragile else latest, True
            last = cell["row"] == episode["row"][-1]
            fatal = cell["dead"] and (form == "event" or (form == "outcome" and last))
            if (last or fatal) and latest is not None and ("end" in settings or inferred):
                latest[2] = (frame["t"].max() if inferred else cell["stop"]) - since
                latest[3] = fatal and not np.isnan(latest[2])
            latest = None if fatal else latest
    return np.array(kept, float).T


def table_of(data):
    """All that is known of each row, with its position in the sorted log first, and then whether a run starts there."""
    run = data.run_starts.searchsorted(np.arange(len(data)), "right") - 1
    within = np.arange(len(data)) - data.run_starts[run]
    columns = data.columns._replace(skips=np.zeros(len(data)) if data.skips is None else data.skips)
    if data.terminal is not None:  # A terminal row's other cells are not used.
        unused = ["states", "actions"] + ["rewards"] * (data.reward_kind != "amount")
        blanks = {name: getattr(data, name) for name in unused if getattr(data, name) is not None}
        columns = columns._replace(**{name: np.where(data.terminal, 0, cells.T).T for name, cells in blanks.items()})
    return np.column_stack([data.run_positions[run] + within, within == 0, *(c for c in columns if c is not None)])


def _own_rows(whole, chunks):
    found = []
    for chunk in chunks:
        rows = table_of(chunk.data)
        expected = whole[rows[:, 0].astype(int)]
        assert_allclose(rows[:, 2:], expected[:, 2:], atol=1e-12)  # The context too.
        found.append(rows[chunk.low :][chunk.own])
    return found


def assert_scan_agrees(frame, settings, folder, rng):
    edges = np.unique([0, *rng.integers(0, len(frame), rng.choice([2, 8, 30])), len(frame)])
    suffix = rng.choice(["csv", "parquet"])
    for i in range(len(edges) - 1):
        getattr(frame[int(edges[i]) : int(edges[i + 1])], f"write_{suffix}")(folder / f"{i:02}.{suffix}")
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always")
        data, scan = dw.read(folder / "*", **settings), dw.scan(folder / "*", **settings)
        count = len(doubts)
        for fact in ("dropped", "runs", "reward_kind", "end_kind", "gap"):
            assert getattr(scan, fact) == getattr(data, fact)
    said = [str(doubt.message).replace(f"{folder}/", "") for doubt in doubts]
    assert said[:count] == said[count:]
    whole = table_of(data)
    rows = np.concatenate(sweep(scan, lambda chunks: _own_rows(whole, chunks)))
    rows = rows[np.argsort(rows[:, 0])]
    assert_allclose(rows, whole[rows[:, 0].astype(int)], atol=1e-12)
    # Only a share that has no live row may be passed over.
    assert len(scan) == len(data) and (
        len(rows) == len(whole) or np.delete(data.terminal, rows[:, 0].astype(int)).all()
    )
    position = int(rng.integers(len(data)))
    assert scan.place(position).replace(f"{folder}/", "") == pickle.loads(pickle.dumps(data)).place(position)


@pytest.mark.parametrize("seed", range(70))
def test_arrays_read_and_scan_follow_the_rules(tmp_path, seed):
    frame, settings, form, rng = random_log(seed)
    times, starts, follow_up, fatal, skips = by_the_rules(frame, settings, form)
    frame = [frame, frame.sort("t", maintain_order=True), frame.reverse()][rng.integers(3)]
    data = dw.read(frame, **settings)
    assert_array_equal(data.times, times)
    assert_array_equal(data.run_starts, np.flatnonzero(starts))
    assert_array_equal(NAN if data.follow_up is None else data.follow_up, follow_up)
    assert_array_equal(False if data.fatal is None else data.fatal, fatal)
    assert_array_equal(False if data.skips is None else data.skips, skips)
    arrays = as_arrays(frame, settings)
    assert_array_equal(table_of(arrays), table_of(data))
    assert (arrays.dropped, arrays.end_kind, arrays.reward_kind) == (data.dropped, data.end_kind, data.reward_kind)
    assert_scan_agrees(frame, settings, tmp_path, rng)


FORMULAS = [
    {"state": ["cumsum(x)", "age()", "last()"]},
    {"state": ["diff(x) + lag(row, 2)", "ewma(diff(cumsum(row)), 2)"], "action": "lag(u)"},
    {"state": "cumsum(paid)", "lump": "paid - u"},
    {"lump": "diff(paid) + last()"},
    {"reward": "x * diff(r)", "reward_kind": "amount", "end": None},
    {"terminal": "last() and e != 1", "state": "age()"},
    {"terminal": "cumsum(1) % 7 == 0", "state": "lag(x) + cumsum(1)", "end": None},
    {"state": 'word == "a"', "end": "t + 2 * (word != 'b')"},
]


@pytest.mark.parametrize("seed", range(56))
def test_formulas_carry_across_files(tmp_path, seed):
    frame, settings, form, rng = random_log(seed)
    frame = frame.with_columns(word=pl.Series(rng.choice(["a", "b", ""], len(frame))))
    settings |= FORMULAS[seed % len(FORMULAS)]
    settings |= {"terminal": None} if form == "outcome" and settings.get("terminal") == "dead" else {}
    assert_scan_agrees(frame.sort("t", maintain_order=True) if seed % 3 else frame, settings, tmp_path, rng)


@pytest.mark.parametrize("seed", range(30))
def test_ties_and_repeats_are_scanned_alike_or_refused(tmp_path, seed):
    frame, settings, _, rng = random_log(7 * seed + 6)
    frame = frame.with_columns(pl.col("t") // 3)
    frame = frame[np.sort(np.append(np.arange(len(frame)), rng.integers(0, len(frame), 5)))]
    frame = frame.sort("t", "e", ~pl.col("dead") if seed % 2 else "dead", maintain_order=True)
    data = dw.read(frame, **settings)
    assert_array_equal(table_of(as_arrays(frame, settings)), table_of(data))
    assert not (data.terminal[:-1] & ~data.terminal[1:] & (np.diff(data.episodes) == 0)).any()
    try:
        assert_scan_agrees(frame, settings, tmp_path, rng)
    except NotStreamableError as error:
        first_or_repeated = seed % 2 or frame.filter("dead")["e"].is_duplicated().any()
        assert "a terminal row in" in str(error) and first_or_repeated


@pytest.mark.parametrize("seed", range(60))
def test_overlapping_exports_count_once(tmp_path, seed):
    frame, settings, _, rng = random_log(seed)
    frame = frame if seed % 2 else frame.sort("t", maintain_order=True)
    frame = frame.reverse() if seed % 5 == 0 else frame
    if seed % 4 < 2:
        low = rng.integers(len(frame) - 9)
        exports = [frame[: int(low + rng.integers(8, 30))], frame[int(low) :]]
    else:
        low = frame.filter(pl.col("e") == frame["e"].max())["t"].median()
        exports = [frame.filter(pl.col("t") <= low + 4), frame.filter(pl.col("t") >= low - 4)]
    both = pl.concat(exports if seed % 3 else exports[::-1])
    for i, export in enumerate(exports):
        export.write_csv(tmp_path / f"{i}.csv")
    once = dw.read(frame, **settings)
    for data in (dw.read(both, **settings), as_arrays(both, settings), dw.read(tmp_path / "*", **settings)):
        assert_array_equal(table_of(data), table_of(once))
        assert data.dropped == once.dropped + len(both) - len(frame)
    with pytest.raises(NotStreamableError, match="exports"):
        len(dw.scan(tmp_path / "*", **settings))
