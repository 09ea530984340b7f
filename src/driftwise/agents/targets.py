"""Critic targets (Nguyen 2026). The critic holds Q = V + h·q, for a reference step h and the advantage rate q.

A target takes a batch and the soft value S, and returns what Q(x, a) should be and the weight of that row's squared
error. The weight is one over the variance that a diffusion gives the target, which is 1 for one step of length h.
Targets are pure, and run on NumPy or JAX arrays.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from driftwise.maths.rates import richardson_weights


class Leg(NamedTuple):
    """What has happened some time into holding an action."""

    duration: Any  #: (n,): u, the time so far in reference steps
    reward: Any  #: (n,): the discounted amount earned so far
    discount: Any  #: (n,): γ = exp(−βuh), or 0 once the episode has terminated
    states: Any  #: (n, d)


class Batch(NamedTuple):
    """Transitions, in the networks' units. Where an action lasted only one step, `middle` equals `end`."""

    states: Any  #: (n, d)
    actions: Any  #: (n, k)
    middle: Leg
    end: Leg


Value = Callable[[Any], Any]
Target = Callable[[Batch, Value], tuple[Any, Any]]


def plain(batch: Batch, value: Value) -> tuple[Any, Any]:
    """S(x) + (R + γ S(x′) − S(x)) / u, with bias O(u). At u = 1 it is the target of SAC and TD3."""
    start = value(batch.states)
    return start + _gain(batch.end, start, value) / batch.end.duration, batch.end.duration


def richardson(batch: Batch, value: Value) -> tuple[Any, Any]:
    """The gains to the middle and to the end, extrapolated to a hold of length zero, with bias O(u²).

    For equal halves it is S(x) + (4 (R½ + √γ S(x½)) − (R + γ S(x′)) − 3 S(x)) / u.
    """
    xp, far = batch.states.__array_namespace__(), batch.end.duration
    split = batch.middle.duration < far
    near = xp.where(split, batch.middle.duration, far / 2)
    inner, outer = richardson_weights(near, far)
    inner, outer = xp.where(split, inner, 0), xp.where(split, outer, 1 / far)
    start = value(batch.states)
    rate = inner * _gain(batch.middle, start, value) + outer * _gain(batch.end, start, value)
    return start + rate, 1 / ((inner + outer) ** 2 * near + outer**2 * (far - near))


def _gain(leg: Leg, start: Any, value: Value) -> Any:
    return leg.reward + leg.discount * value(leg.states) - start


TARGETS: dict[str, Target] = {"plain": plain, "richardson": richardson}
