"""What a user asked `read` or `scan` for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from driftwise.data.records import reward_kind_of
from driftwise.data.units import unit_name

Item = TypeVar("Item")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `read`, less the source."""

    time: str
    state: str | Sequence[str]
    reward: str
    action: str | Sequence[str] | None = None
    episode: str | None = None
    terminal: str | None = None
    reward_kind: str = "rate"
    time_unit: str | None = None
    time_format: str | None = None
    time_zone: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    header: bool = True

    def __post_init__(self) -> None:
        if not self.states:
            raise ValueError("state must name at least one column")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}")
        reward_kind_of(self.reward_kind, rewards=True, lumps=False)
        object.__setattr__(self, "time", str(self.time))
        object.__setattr__(self, "time_unit", None if self.time_unit is None else unit_name(self.time_unit))

    @property
    def states(self) -> list[str]:
        return listed(self.state)

    @property
    def formulas(self) -> list[str]:
        """The reward, then the states, then the actions."""
        return [str(self.reward), *self.states, *listed(self.action)]

    def grouped(self, items: Sequence[Item]) -> dict[str, Sequence[Item]]:
        """One item for each of `formulas`, sorted into "rewards", "states" and, if there are any, "actions"."""
        end = 1 + len(self.states)
        groups = {"rewards": items[:1], "states": items[1:end], "actions": items[end:]}
        return {name: group for name, group in groups.items() if group}

    @property
    def wanted(self) -> list[str]:
        """Everything that names columns."""
        return [self.time, *self.formulas, *listed(self.episode), *listed(self.terminal)]


def listed(names: str | Sequence[str] | None) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]
