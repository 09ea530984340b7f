"""`load`: open what `save` wrote."""

import os

from driftwise.bases.families import Basis
from driftwise.bases.storage import own_features
from driftwise.control.solution import Solution
from driftwise.data import container
from driftwise.evaluation.fit import Fit

#: For each kind of file: its class, and the entry that holds its value function.
_KINDS: dict[str, tuple[type[Fit] | type[Solution], str]] = {
    "fit": (Fit, "surface"),
    "solution": (Solution, "function"),
}


def load(path: str | os.PathLike[str], *, basis: Basis | None = None) -> Fit | Solution:
    """Open a saved result. No code is run. One that used `Features` needs the same `basis` again."""
    kind, content = container.read(path)
    with container.reporting_damage(path):
        result, entry = _KINDS[kind]
        needed = sum(axis["kind"] == "features" for axis in content[entry]["space"]["axes"])
    features = own_features(needed, basis)
    with container.reporting_damage(path):
        return result.unpack(content, features)
