"""`load`: open what `save` wrote."""

import os
from typing import TYPE_CHECKING

import driftwise
from driftwise.core import container

if TYPE_CHECKING:
    from driftwise.bases.families import Basis

#: For each kind of file that has a basis: its class, and the entry that holds its value function.
_KINDS = {"fit": ("Fit", "surface"), "solution": ("Solution", "function")}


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
        name, entry = _KINDS[kind]
        needed = sum(axis["kind"] == "features" for axis in content[entry]["space"]["axes"])
    result, features = getattr(driftwise, name), own_features(needed, basis)
    with container.reporting_damage(path):
        return result.unpack(content, features)
