"""The log behind a fit: screened and summarised once, and kept for the advantage and a report's checks."""

from dataclasses import dataclass
from functools import cached_property

from driftwise.evaluation.checks.refusals import refuse_idle_lumps, refuse_several_series, refuse_short_horizon
from driftwise.evaluation.checks.wild import payment_warnings, wild_states
from driftwise.logs.between.spacing import Spacing, find_spacing
from driftwise.logs.chunks import Fences
from driftwise.logs.fenced import Fenced
from driftwise.logs.passes import Log, Stream
from driftwise.logs.summary import Summary, summarise
from driftwise.logs.support import Support, find_support

#: Enough rows to notice that a buffer was filled again.
_FINGERPRINT_ROWS = 1000


@dataclass(frozen=True, eq=False)
class TrainingLog:
    """A log, which is not copied, with what every estimator needs to know of it."""

    given: Log
    beta: float
    #: The limits of the states, if any has wild cells.
    fences: Fences | None
    summary: Summary
    warnings: list[str]
    fingerprint: int

    @classmethod
    def screened(cls, log: Log, beta: float, refusing: bool) -> "TrainingLog":
        """Refuse a log that cannot be meant. Unless it is `refusing`, a wild reward gets only a warning."""
        summary = summarise(log, beta)
        refuse_short_horizon(log, summary, beta)
        refuse_several_series(log, summary)
        refuse_idle_lumps(log, summary)
        warnings, (fences, about_states) = list(payment_warnings(log, summary, refusing)), wild_states(log, summary)
        if fences is not None:
            summary = summarise(Fenced(log, fences), beta)
        return cls(log, beta, fences, summary, warnings + about_states, _fingerprint(log))

    @cached_property
    def data(self) -> Log:
        """The log as it is fitted."""
        return self.given if self.fences is None else Fenced(self.given, self.fences)

    @cached_property
    def spacing(self) -> Spacing:
        return find_spacing(self.data, self.summary, self.beta)

    @cached_property
    def support(self) -> Support:
        return find_support(self.data, self.summary.domain)

    def unchanged(self) -> "TrainingLog":
        """Itself, for use after the fit, when the user may have written to its arrays."""
        if _fingerprint(self.given) != self.fingerprint:
            raise ValueError("the log's arrays were overwritten after this fit was made; evaluate a copy of them")
        return self


def _fingerprint(data: Log) -> int:
    """A hash of some rows. Files are checked as they are read."""
    if isinstance(data, Stream):
        return 0
    arrays, stride = (data.times, data.states, data.rewards, data.actions, data.lumps), len(data) // _FINGERPRINT_ROWS
    return hash(tuple(array[:: stride + 1].tobytes() for array in arrays if array is not None))
