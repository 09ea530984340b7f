"""What a user asked `read` or `scan` for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftwise.core.units import unit_name
from driftwise.logs.records import checked_gap, reward_kind_of

#: The letters that a date or a number may have, and then the rest of it.
_TIME_LETTERS = re.compile(
    r"(?i)(?<=\d)([te](?=[-+]?\d)|[- ]?q(?=\d)|(z|st|nd|rd|th| ?[ap]m| ?utc| ?gmt)\b)"
    r"|\b(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    r"|sep(tember)?|oct(ober)?|nov(ember)?|dec(ember)?)\b"
)
_TIME_DIGITS = re.compile(r"[\s:./,+-]*\d[\d\s:./,+-]*")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `read`, less the source."""

    #: Given a date column and a time-of-day column, this becomes the first, and `time_of_day` the second.
    time: Any
    state: str | Sequence[str]
    reward: str | None = None
    lump: str | None = None
    end: Any = None
    action: str | Sequence[str] | None = None
    episode: str | None = None
    terminal: str | None = None
    reward_kind: str = "rate"
    gap: float | None = None
    time_unit: str | None = None
    time_format: str | None = None
    time_zone: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    header: bool = True
    time_of_day: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if not self.states:
            raise ValueError("state must name at least one column")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}")
        if re.match(r"epoch(?!-(s|ms|us|ns)$)", self.time_format or ""):
            raise ValueError(f"time_format must be epoch-s, epoch-ms, epoch-us or epoch-ns; got {self.time_format!r}")
        times = listed(self.time)
        if len(times) not in (1, 2):
            raise ValueError(f"time must name one column, or a date column and a time-of-day column; got {self.time!r}")
        if not isinstance(self.end, str) and np.ndim(self.end):
            raise ValueError("end must be a column, a formula, or one time for all. Put many ends in a column")
        kind = reward_kind_of(self.reward_kind, rewards=self.reward is not None, lumps=self.lump is not None)
        unit = None if self.time_unit is None else unit_name(self.time_unit)
        settled = {"time": times[0], "time_of_day": times[1] if times[1:] else None, "time_unit": unit}
        for name, value in (settled | {"reward_kind": kind, "gap": checked_gap(self.gap)}).items():
            object.__setattr__(self, name, value)

    @property
    def states(self) -> list[str]:
        return listed(self.state)

    @property
    def end_formula(self) -> str | None:
        """`end`, unless it is one time for all. As a formula, 2024-12-31 would be 1981."""
        fixed = not isinstance(self.end, str) or _TIME_DIGITS.fullmatch(_TIME_LETTERS.sub("", self.end))
        return None if fixed else self.end

    @property
    def formulas(self) -> list[str]:
        """Everything that may be a formula."""
        named = (self.reward, self.lump, self.state, self.action, self.terminal, self.end_formula)
        return [text for texts in named for text in listed(texts)]

    @property
    def wanted(self) -> list[str]:
        """Everything that names columns, the time first."""
        return [self.time, *listed(self.time_of_day), *self.formulas, *listed(self.episode)]

    @property
    def infers_end(self) -> bool:
        """Whether this is a log of lumps alone, whose episodes may show when observation stopped."""
        return self.reward_kind == "lump" and self.end is None and self.episode is not None

    @property
    def pays(self) -> bool:
        """Whether a row that is counted twice is paid twice."""
        return self.lump is not None or self.reward_kind == "amount"


def listed(names: str | Sequence[str] | None) -> list[str]:
    """None, one name or several, as a list."""
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int | float) else [str(name) for name in names]
