"""Spaces as plain content for a saved file."""

from dataclasses import fields
from typing import Any

import numpy as np

from driftwise.bases.axes import Axis, FeatureAxis, FourierAxis, PolynomialAxis, SplineAxis
from driftwise.bases.families import Basis, Features
from driftwise.bases.space import MAX_FUNCTIONS, Space

_KINDS: dict[str, type[Axis]] = {
    "spline": SplineAxis,
    "fourier": FourierAxis,
    "polynomial": PolynomialAxis,
    "features": FeatureAxis,
}


def pack_space(space: Space) -> dict[str, Any]:
    """Everything but the user's callables."""
    names = {kind: name for name, kind in _KINDS.items()}
    axes = [
        {"kind": names[type(axis)]}
        | {
            field.name: getattr(axis, field.name)
            for field in fields(axis)
            if field.name not in ("function", "gradient")
        }
        for axis in space.axes
    ]
    return {"axes": axes, "index": space.index}


def own_features(needed: int, basis: Basis | None) -> list[Features]:
    """The `Features` within `basis`, which must be as many as the saved space needs."""
    given = [leaf for leaf in basis.leaves() if isinstance(leaf, Features)] if isinstance(basis, Basis) else []
    if needed and len(given) != needed:
        raise ValueError(
            f"this fit was made with {needed} Features of your own, and a saved file holds no code. "
            "Supply the same basis again: load(path, basis=...)"
        )
    return given


def unpack_space(content: dict[str, Any], features: list[Features], width: int) -> Space:
    """Rebuild a space over `width` columns. Kernels trust their indices, so everything is checked here."""
    axes: list[Axis] = []
    supplied = iter(features)
    for entry in content["axes"]:
        settings = {name: value for name, value in entry.items() if name != "kind"}
        if entry["kind"] == "features":
            own = next(supplied)
            settings |= {"columns": tuple(entry["columns"]), "function": own.function, "gradient": own.gradient}
        axis = _KINDS[entry["kind"]](**settings)
        if not 0 < axis.size <= 2 * MAX_FUNCTIONS or not all(column in range(width) for column in axis.columns):
            raise ValueError("an axis is out of range")
        if isinstance(axis, SplineAxis):
            lengths = np.diff(axis.breaks)
            if axis.breaks.dtype != float or lengths.ndim != 1 or not 1e-300 < lengths.min() <= lengths.sum() < np.inf:
                raise ValueError("the knots do not increase")
        axes.append(axis)
    space = Space.of(axes, content["index"])
    if content["index"].min() < 0 or space.index.max() >= space.offsets[-1]:
        raise ValueError("a function is out of range")
    return space
