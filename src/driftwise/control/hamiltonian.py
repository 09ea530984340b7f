"""The Hamiltonian: the best rate over actions, or its soft maximum."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftwise.bases.function import Function
from driftwise.control.dynamics import Dynamics, Local
from driftwise.control.maximise import Rate, best_action
from driftwise.control.region import Region
from driftwise.control.soft import action_nodes
from driftwise.core.arrays import Floats
from driftwise.maths.rates import soft_maximum

_BATCH = 4096
_HESSIAN_STEP = 1e-4


class Slopes(NamedTuple):
    """Derivatives of V at n states. A rising state sees `forward` and a falling one `backward`, each (n, d)."""

    forward: Floats
    backward: Floats
    hessian: Floats | None

    def rate(self, local: Local) -> Floats:
        """q + discount · V, for actions (c, n). Without a Hessian, less a term that no action changes."""
        total = local.reward + np.einsum("cni,ni->cn", local.drift, self.backward)
        if self.forward is not self.backward:
            total += np.einsum("cni,ni->cn", np.maximum(local.drift, 0), self.forward - self.backward)
        if self.hessian is not None:
            form = "cni,nii->cn" if local.covariance.ndim == 3 else "cnij,nij->cn"
            total += 0.5 * np.einsum(form, local.covariance, self.hessian)
        return total

    def under(self, choice: "Choice") -> Floats:
        """The mean rate under a policy."""
        return self.rate(Local(*(part[None] for part in choice.local)))[0]

    def rows(self, rows: slice) -> "Slopes":
        backward = self.backward[rows]
        forward = backward if self.forward is self.backward else self.forward[rows]
        return Slopes(forward, backward, None if self.hessian is None else self.hessian[rows])


class Choice(NamedTuple):
    """A policy at n states: its best and mean actions, and its mean dynamics, with the entropy bonus in the reward."""

    best: Floats
    mean: Floats
    local: Local


@dataclass(frozen=True)
class Hamiltonian:
    dynamics: Dynamics
    region: Region
    temperature: float
    #: (2, d): limits that actions may not push through, if tighter than the problem's walls.
    fence: Floats | None = None

    def slopes(self, function: Function, x: Floats, hessian: bool = False) -> Slopes:
        """The derivatives that the choice of action needs, and the Hessian in any case if asked."""
        gradient = function.gradient(x)
        if not (hessian or self.region.steers_noise):
            return Slopes(gradient, gradient, None)
        steps = _HESSIAN_STEP * np.ptp(self.dynamics.problem.state_range, axis=0)
        rows = [(function.gradient(x + shift) - gradient) / shift.sum() for shift in np.diag(steps)]
        return Slopes(gradient, gradient, np.stack(rows, axis=1))

    def rate(self, x: Floats, slopes: Slopes) -> Rate:
        """What an action is chosen by: its rate, less a forbidding charge for pushing into a wall."""
        problem, noise = self.dynamics.problem, self.region.steers_noise and slopes.hessian is not None
        pushing = into_walls(x, problem.wall_range if self.fence is None else self.fence, problem.state_range)

        def rate(a: Floats) -> tuple[Floats, Floats]:
            local = self.dynamics.local(x, a, noise)
            return (slopes if noise else slopes._replace(hessian=None)).rate(local), local.drift

        return barred(rate, pushing, problem.action_limits(x))

    def choose(self, x: Floats, slopes: Slopes, start: Floats | None = None, rounds: int = 9) -> Choice:
        """The greedy policy, or at a positive temperature the policy ∝ exp(q / α)."""
        size = _BATCH // (8 if self.temperature and self.dynamics.problem.action_range.shape[1] > 1 else 1)
        if len(x) > size:
            cuts = [slice(first, first + size) for first in range(0, len(x), size)]
            parts = [
                self.choose(x[cut], slopes.rows(cut), None if start is None else start[cut], rounds) for cut in cuts
            ]
            bests, means, each = zip(*parts, strict=True)
            return Choice(
                np.concatenate(bests), np.concatenate(means), Local(*map(np.concatenate, zip(*each, strict=True)))
            )
        rate, limits = self.rate(x, slopes), self.dynamics.problem.action_limits(x)
        best = best_action(rate, limits, start, rounds if self.dynamics.exact else 2)[0]
        if not self.temperature:
            return Choice(best, best, self.dynamics.local(x, best[None]).only())
        actions, weights = action_nodes(rate, limits, best, self.temperature)
        rates = rate(actions)
        soft, shares = soft_maximum(rates, weights, self.temperature)
        local = self.dynamics.local(x, actions).mean(shares)
        bonus = soft - np.sum(shares * rates, axis=0)
        return Choice(best, np.einsum("cn,cnk->nk", shares, actions), local._replace(reward=local.reward + bonus))

    def residual(self, function: Function, x: Floats) -> float:
        """The root mean square of H(V) over some states."""
        slopes = self.slopes(function, x, hessian=True)
        rates = slopes.under(self.choose(x, slopes)) - self.dynamics.discount * function.value(x)
        return float(np.sqrt(np.mean(rates**2)))


def into_walls(x: Floats, walls: Floats, state_range: Floats) -> Floats:
    """(n, d): +1 where a state is at its upper wall, −1 at its lower one, and 0 elsewhere."""
    margin = 1e-9 * np.ptp(state_range, axis=0)
    return (x >= walls[1] - margin) * 1.0 - (x <= walls[0] + margin)


def barred(rate_and_drift: Callable[[Floats], tuple[Floats, Floats]], pushing: Floats, limits: Floats) -> Rate:
    """The rate, with a charge on drift into a wall that far outweighs anything the push could earn."""
    if not pushing.any():
        return lambda a: rate_and_drift(a)[0]
    k = limits.shape[2]
    corners = np.concatenate([np.eye(k), 1 - np.eye(k), np.full((1, k), 0.5)]).clip(0.02, 0.98)[:, None]
    rates, drifts = rate_and_drift(limits[0] + corners * (limits[1] - limits[0]))
    reach = np.ptp(drifts, axis=0)
    price = (
        100
        * (np.ptp(rates, axis=0)[:, None] + 1e-12)
        / np.where(reach > 1e-9 * np.abs(drifts).max(axis=0), reach, np.inf)
    )

    def rate(a: Floats) -> Floats:
        rates, drifts = rate_and_drift(a)
        return rates - np.einsum("cni,ni->cn", np.maximum(drifts * pushing, 0), price)

    return rate
