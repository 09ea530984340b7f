"""`load`: open what `save` wrote."""

import os

from driftwise.bases.families import Basis
from driftwise.bases.storage import own_features
from driftwise.data import container
from driftwise.evaluation.fit import Fit


def load(path: str | os.PathLike[str], *, basis: Basis | None = None) -> Fit:
    """Open a saved result. No code is run. A fit that used `Features` needs the same `basis` again."""
    kind, content = container.read(path)
    if kind != "fit":
        raise ValueError(f"{path} holds a {kind!r}, which this driftwise cannot open. Upgrade driftwise")
    with container.reporting_damage(path):
        needed = sum(axis["kind"] == "features" for axis in content["surface"]["space"]["axes"])
    features = own_features(needed, basis)
    with container.reporting_damage(path):
        return Fit.unpack(content, features)
