"""The log behind a fit, kept for the work that is done only on demand: the advantage and a report's checks."""

from dataclasses import dataclass

from driftwise.bases.estimated import EstimatedFunction
from driftwise.bases.families import Basis
from driftwise.core.arrays import Floats
from driftwise.effects.action_effects import ActionEffects, learn_effects
from driftwise.logs.between.windows import Rule
from driftwise.logs.fenced import Fenced
from driftwise.logs.passes import Log, Stream
from driftwise.logs.support import Support


def fingerprint(data: Log) -> int:
    """A hash of a thousand rows. Files are checked as they are read."""
    if isinstance(data, Stream):
        return 0
    arrays = (data.times, data.states, data.rewards, data.actions, data.lumps)
    return hash(tuple(array[:: len(data) // 1000 + 1].tobytes() for array in arrays if array is not None))


@dataclass(frozen=True)
class TrainingLog:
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

    def effects(self, surface: EstimatedFunction, support: Support) -> ActionEffects | str:
        """What the logged actions do to a fitted value, or why the log cannot tell."""
        return learn_effects(self.data, self.rule, surface, support)
