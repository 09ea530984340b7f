"""The settings that all algorithms share. None has a unit, so one set serves every environment."""

import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from driftwise.agents.targets import TARGETS, Target, plain, richardson
from driftwise.core.arguments import positive_number, whole_number

#: The most steps that an action is held for, which bounds the work of one transition on any clock.
MAX_HOLD = 64


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What all algorithms share.

    Args:
        target: "plain", "richardson", or a function like those in `driftwise.agents.targets`.
        reference_step: β·h, the critic's reference step h as a share of the horizon. By default h follows the clock.
        hold: while exploring, each action is held until this many reference steps have passed.
        hold_steps: and for at least this many steps. By default 2 for the Richardson target, and otherwise 1.
        weighted: whether squared errors take the target's weights.
        hidden: the widths of the hidden layers, in every network.
        critics: how many critics there are; the least of their values counts. By default CT-TD3 has two, and
            CT-SAC has two if an episode terminates during the warm-up, and otherwise one.
        normalised: whether observations and rewards are standardised, and the critics' layers normalised.
        batch: transitions in an update.
        updates: critic updates for each transition collected.
        actor_delay: critic updates for each update of the actor.
        learning_rate: Adam's, for every network.
        target_rate: how far the target critics move towards the critics in an update.
        averaging: the returned networks are averages over about this share of the latest updates.
        replay: how many transitions are kept.
        warm_up: steps of random actions before learning starts.
        environments: copies of the environment that are explored in turn.
        test_episodes: episodes in each evaluation.
    """

    name: ClassVar[str]

    target: Target | str = "plain"
    reference_step: float | None = None
    hold: float = 0.5
    hold_steps: int | None = None
    weighted: bool = True
    hidden: tuple[int, ...] = (128, 128)
    critics: int | None = None
    normalised: bool = True
    batch: int = 128
    updates: float = 0.5
    actor_delay: int = 2
    learning_rate: float = 1e-3
    target_rate: float = 0.02
    averaging: float = 0.1
    replay: int = 500_000
    warm_up: int = 2000
    environments: int = 8
    test_episodes: int = 4

    def __post_init__(self) -> None:
        if not callable(self.target) and self.target not in tuple(TARGETS):
            raise ValueError(f"target must be 'plain', 'richardson' or a function; got {self.target!r}")
        if not isinstance(self.hidden, tuple | list) or not self.hidden:
            raise ValueError(f"hidden must list the widths of the layers, such as (128, 128); got {self.hidden!r}")
        # The upper limits are far beyond any useful value. They catch a slip before it exhausts the memory.
        object.__setattr__(self, "hidden", tuple(whole_number(size, "each of hidden", 1, 8192) for size in self.hidden))
        counts = {"batch": 65_536, "actor_delay": 32, "replay": 100_000_000, "warm_up": None}
        counts |= {"environments": 1024, "test_episodes": 1024, "hold_steps": MAX_HOLD, "critics": 20}
        for name, most in counts.items():
            if name not in ("hold_steps", "critics") or getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(getattr(self, name), name, 1, most))
        if self.reference_step is not None:
            self._check_amount("reference_step", most=1)
        self._check_amount("hold", most=100, or_zero=True)
        self._check_amount("updates", most=32)
        self._check_amount("learning_rate", most=1)
        self._check_amount("target_rate", most=1)
        self._check_amount("averaging", most=1, or_zero=True)

    def _check_amount(self, name: str, most: float, or_zero: bool = False) -> None:
        """Make a setting a plain float, and refuse it unless it is positive and at most `most`."""
        value = positive_number(getattr(self, name), name, or_zero=or_zero)
        if value > most:
            raise ValueError(f"{name} must be at most {most}; got {value}")
        object.__setattr__(self, name, value)

    @property
    def target_function(self) -> Target:
        return TARGETS[self.target] if isinstance(self.target, str) else self.target

    @property
    def least_steps(self) -> int:
        """The fewest steps that an action is held for. Richardson needs a state in the middle."""
        return self.hold_steps or (2 if self.target_function is richardson else 1)

    @property
    def has_middles(self) -> bool:
        """Whether the target may look at the middle of a transition."""
        return self.target_function is not plain

    def described(self) -> dict[str, Any]:
        """Plain values for a saved file. The target is recorded by its name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        target = getattr(self.target_function, "__qualname__", type(self.target_function).__qualname__)
        return {"algorithm": self.name, **values, "target": target, "hidden": list(self.hidden)}

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The published CT-SAC settings, with any changes. CT-TD3 takes those that it shares."""
        return cls(**(_PAPER | changes))


_PAPER: dict[str, Any] = {
    "reference_step": -math.log(0.98),
    "hold": 0,
    "weighted": False,
    "hidden": (400, 300),
    "critics": 2,
    "normalised": False,
    "batch": 256,
    "updates": 1,
    "learning_rate": 7.3e-4,
    "averaging": 0,
    "replay": 300_000,
    "warm_up": 10_000,
    "environments": 1,
}
