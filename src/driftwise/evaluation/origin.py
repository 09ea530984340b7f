"""The log behind a fit, kept for the work that is done only on demand: the advantage and a report's checks."""

from dataclasses import dataclass

from driftwise.bases.families import Basis
from driftwise.data.fenced import Fenced
from driftwise.data.passes import Log, Stream
from driftwise.evaluation.windows import Rule
from driftwise.maths.arrays import Floats


def fingerprint(data: Log) -> int:
    """A hash of a thousand rows. Files are checked as they are read."""
    if isinstance(data, Stream):
        return 0
    arrays = (data.times, data.states, data.rewards, data.actions, data.lumps)
    return hash(tuple(array[:: len(data) // 1000 + 1].tobytes() for array in arrays if array is not None))


@dataclass(frozen=True)
class Origin:
    """A log, which is not copied, and the settings that it was fitted with."""

    _data: Log
    basis: Basis | None
    order: int | None
    rule: Rule
    fences: Floats | None
    fingerprint: int
    #: The states at evenly spaced rows.
    sample: Floats

    @property
    def given(self) -> Log:
        if fingerprint(self._data) != self.fingerprint:
            raise ValueError("the log's arrays were overwritten after this fit was made; evaluate a copy of them")
        return self._data

    @property
    def data(self) -> Log:
        """The log as it was fitted."""
        return self.given if self.fences is None else Fenced(self.given, self.fences)
