"""The arrays that make up some rows of a log, and what its rewards mean."""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from driftwise.core.arrays import Array, Flags, Floats, Ints


class Columns(NamedTuple):
    """The arrays of some rows."""

    times: Array
    states: Array
    rewards: Array
    #: NaN where the log does not say.
    actions: Array | None
    terminal: Array | None
    #: Paid at the row's own instant.
    lumps: Array | None = None
    #: How long the episode was watched after this row, where it is the last one before a known end. NaN elsewhere.
    follow_up: Floats | None = None
    #: Whether the episode ended for good when its `follow_up` did.
    fatal: Flags | None = None
    #: Whether incomplete rows were dropped between this row and the one before it, in the same run.
    skips: Flags | None = None

    def take(self, rows: Ints | slice) -> "Columns":
        return Columns._make(None if column is None else column[rows] for column in self)

    def first_live(self) -> "Columns | None":
        """The first row that is not terminal."""
        live = np.ones(min(len(self.times), 1), bool) if self.terminal is None else self.terminal != 1
        return self.take(np.argmax(live, keepdims=True)) if live.any() else None

    @classmethod
    def joined(cls, parts: Sequence["Columns | None"]) -> "Columns":
        """Those of the parts that there are, one after another. A single one is not copied."""
        present = list(filter(None, parts))
        if len(present) == 1:
            return present[0]
        if any(part.skips is not None for part in present):
            present = [
                part._replace(skips=np.zeros(len(part.times), bool)) if part.skips is None else part for part in present
            ]
        return cls._make(None if same[0] is None else np.concatenate(same) for same in zip(*present, strict=True))


def reward_kind_of(kind: str, *, rewards: bool, lumps: bool) -> str:
    """The kind that the user gave, or "lump" for a log of lumps alone."""
    if not (rewards or lumps):
        raise ValueError("a log needs a reward, a lump, or both: give reward (--reward) or lump (--lump)")
    if kind not in ("rate", "held", "sampled", "amount") and (rewards or kind != "lump"):
        raise ValueError(
            f"reward_kind must be 'rate' or 'amount', or a rate that is 'held' or 'sampled'; got {kind!r}. "
            "Give what is paid at a row's own instant as lump (--lump)"
        )
    return kind if rewards else "lump"


def checked_gap(gap: Any) -> float | None:
    if gap is None:
        return None
    if not isinstance(gap, numbers.Real) or isinstance(gap, bool) or not float(gap) > 0:
        raise ValueError(f"gap must be a positive length of time, or inf for a log without gaps; got {gap!r}")
    return float(gap)


def require_rows(kept: int, dropped: int) -> None:
    if kept < 2:
        lost = f", after dropping {dropped} with a missing value" if dropped else ""
        raise ValueError(f"a log needs at least two rows to hold a transition; this has {kept}{lost}")
