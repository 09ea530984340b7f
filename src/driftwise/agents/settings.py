"""The settings of CT-SAC and CT-TD3. None has a unit, so one set serves every environment."""

import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from driftwise.agents.targets import TARGETS, Target, plain, richardson
from driftwise.core.arguments import positive_number, whole_number


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What both algorithms share.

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
        self._set("hidden", tuple(whole_number(width, "each of hidden", 1, 8192) for width in self.hidden))
        for name, most in _COUNTS.items():
            if name not in ("hold_steps", "critics") or getattr(self, name) is not None:
                self._set(name, whole_number(getattr(self, name), name, 1, most))
        for name, (or_zero, limit) in _AMOUNTS.items():
            if hasattr(self, name) and (name != "reference_step" or self.reference_step is not None):
                self._set(name, positive_number(getattr(self, name), name, or_zero=or_zero))
                if getattr(self, name) > limit:
                    raise ValueError(f"{name} must be at most {limit}; got {getattr(self, name)}")

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    @property
    def target_function(self) -> Target:
        return TARGETS[self.target] if isinstance(self.target, str) else self.target

    @property
    def least_steps(self) -> int:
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


@dataclass(frozen=True, kw_only=True)
class CTSAC(Settings):
    """Continuous-time soft actor-critic. See `Settings` for the other arguments.

    Args:
        temperature: the starting weight of entropy, in typical rewards per reference step. It is then tuned.
        entropy: the entropy that it is tuned towards, for each action scaled to [−1, 1].
    """

    name = "ct-sac"

    temperature: float = 0.1
    entropy: float = -0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.entropy, int | float) and -math.inf < self.entropy < math.log(2)):
            raise ValueError(f"entropy must be below log 2, that of a uniform action; got {self.entropy!r}")

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        return super().paper(**({"actor_delay": 1, "temperature": 1.0, "entropy": -1.0} | changes))


@dataclass(frozen=True, kw_only=True)
class CTTD3(Settings):
    """Continuous-time TD3. See `Settings` for the other arguments.

    Args:
        exploration: the standard deviation of the noise on each action, scaled to [−1, 1], while exploring.
        smoothing: that of the noise on the actions in the target, which is cut at 2.5 times this.
    """

    name = "ct-td3"

    critics: int | None = 2
    exploration: float = 0.3
    smoothing: float = 0.05


def chosen(algorithm: Any) -> Settings:
    """The settings that `train` was given, by name or as an object."""
    if isinstance(algorithm, CTSAC | CTTD3):
        return algorithm
    for kind in (CTSAC, CTTD3):
        if isinstance(algorithm, str) and algorithm.lower() == kind.name:
            return kind()
    raise ValueError(f"algorithm must be 'ct-sac', 'ct-td3', or settings such as CTSAC(); got {algorithm!r}")


#: The most steps that an action is held for.
MAX_HOLD = 64

_COUNTS = {
    "hold_steps": MAX_HOLD,
    "critics": 20,
    "batch": 65_536,
    "actor_delay": 32,
    "replay": 100_000_000,
    "warm_up": None,
    "environments": 1024,
    "test_episodes": 1024,
}
#: For each amount: whether it may be zero, and its limit.
_AMOUNTS = {
    "reference_step": (False, 1),
    "hold": (True, 100),
    "updates": (False, 32),
    "learning_rate": (False, 1),
    "target_rate": (False, 1),
    "averaging": (True, 1),
    "temperature": (False, 1e6),
    "exploration": (False, 2),
    "smoothing": (True, 2),
}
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
