"""`load`: open what `save` wrote."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import driftwise
from driftwise.core import container
from driftwise.core.arrays import Floats

if TYPE_CHECKING:
    from driftwise.bases.families import Basis
    from driftwise.logs.support import Support


def _ask_fit(fit: "driftwise.Fit") -> None:
    x = _typical(fit.support)
    fit.interval(x)
    fit.gradient_interval(x)
    if fit.logged is not None and not isinstance(fit.logged.effects, str):
        a = _typical(fit.logged.effects.actions)
        fit.advantage(x[: len(a)], a[: len(x)])


def _typical(support: "Support") -> Floats:
    """A few points that raise no warning of extrapolation."""
    x = support.central((0.25, 0.5, 0.75))
    return x[~support.far(x)]


def _ask_solution(solution: "driftwise.Solution") -> None:
    low, high = solution.state_range
    x = np.linspace(low, high, 3)
    solution.value(x)
    solution.gradient(x)
    solution.advantage(x, solution.act(x))


#: For each kind of file that has a basis: its class, the entry that holds its value function, and a trial of it.
_KINDS: dict[str, tuple[str, str, Callable[[Any], None]]] = {
    "fit": ("Fit", "surface", _ask_fit),
    "solution": ("Solution", "function", _ask_solution),
}


def load(
    path: str | os.PathLike[str], *, basis: "Basis | None" = None
) -> "driftwise.Fit | driftwise.Solution | driftwise.Agent":
    """Open a saved result. No code is run. One that used `Features` needs the same `basis` again."""
    kind, content = container.read(path)
    if kind == "checkpoint":
        raise ValueError(f"{path} is a checkpoint, which train resumes from. Load the agent.dw beside it")
    if kind == "agent":  # An agent needs NumPy alone, so the bases and their kernels are not imported.
        with container.reporting_damage(path):
            return driftwise.Agent.unpack(content)
    from driftwise.bases.storage import own_features

    with container.reporting_damage(path):
        name, entry, ask = _KINDS[kind]
        needed = sum(axis["kind"] == "features" for axis in content[entry]["space"]["axes"])
    result_type, features = getattr(driftwise, name), own_features(needed, basis)
    with container.reporting_damage(path), np.errstate(all="ignore"):
        result = result_type.unpack(content, features)
        # A file can be edited and given a new checksum. Using every part once finds any of the wrong type or shape.
        repr(result)
        if not needed:  # A failure in the user's own functions would be no fault of the file.
            ask(result)
    return result
