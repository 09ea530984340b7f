"""A random generator that gives a simulator far better noise than it asks for."""

from typing import Any

import numpy as np

from driftwise.core.arrays import Floats

#: States take turns among this many independent sets of draws. A prime cannot fall in step with a grid.
_PATTERNS = 251
#: How many uniform and normal variables are made at a time. Only normal ones made together are uncorrelated.
_UNIFORMS, _NORMALS = 4, 32


class MatchedNoise(np.random.Generator):
    """Draws for a batch laid out as (samples, actions, states).

    Over the samples of one state, normal draws come in mirrored pairs with exactly unit variance and no
    correlation, and uniform draws are stratified. They repeat across actions and after each `rewind`. Averages
    of anything quadratic in the noise are then exact, so a short lookahead costs no variance.
    """

    def __init__(self, samples: int, seed: int, patterns: int = _PATTERNS) -> None:
        super().__init__(np.random.PCG64(seed))
        self.samples, self._patterns, self._start = samples, patterns, self.bit_generator.state
        self._source = np.random.default_rng([seed, 1])
        self._pools = {kind: np.zeros((samples, patterns, 0)) for kind in ("normal", "uniform")}
        self.rewind(1, 1)

    def rewind(self, actions: int, states: int) -> None:
        """Start the same draws again, for a batch of that many actions at that many states."""
        self.bit_generator.state = self._start
        self._layout, self.used = (self.samples, actions, states), {"normal": 0, "uniform": 0}

    @property
    def exact(self) -> bool:
        """Whether every draw since the last rewind was a matched normal one."""
        return not self.used["uniform"] and self.bit_generator.state == self._start

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        draws = None if out is not None else self._matched("normal", size)
        return super().standard_normal(size, dtype, out) if draws is None else draws.astype(dtype, copy=False)

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        draws = None if out is not None else self._matched("uniform", size)
        return super().random(size, dtype, out) if draws is None else draws.astype(dtype, copy=False)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return loc + scale * self.standard_normal(np.broadcast(loc, scale).shape or None if size is None else size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return low + np.subtract(high, low) * self.random(
            np.broadcast(low, high).shape or None if size is None else size
        )

    def _matched(self, kind: str, size: Any) -> Floats | None:
        """Draws of that shape, if one of its axes runs over the batch."""
        shape, batch = [] if size is None else np.ravel(size).tolist(), int(np.prod(self._layout))
        if batch not in shape:
            return None
        axis = shape.index(batch)
        del shape[axis]
        first, count = self.used[kind], int(np.prod(shape))
        self.used[kind] += count
        while self._pools[kind].shape[2] < first + count:
            self._pools[kind] = np.concatenate([self._pools[kind], self._fresh(kind)], axis=2)
        draws = self._pools[kind][:, :, first : first + count][:, None, np.arange(self._layout[2]) % self._patterns]
        return np.moveaxis(np.repeat(draws, self._layout[1], axis=1).reshape(batch, *shape), 0, axis)

    def _fresh(self, kind: str) -> Floats:
        """More variables for a pool, shape (samples, patterns, variables)."""
        half = self.samples // 2
        if kind == "uniform":
            strata = self._source.permuted(
                np.tile(np.arange(self.samples)[:, None, None], (1, self._patterns, _UNIFORMS)), axis=0
            )
            return (strata + self._source.random(strata.shape)) / self.samples
        columns = np.linalg.qr(self._source.normal(size=(self._patterns, half, min(half, _NORMALS))))[0] * np.sqrt(half)
        return np.concatenate([columns, -columns], axis=1).transpose(1, 0, 2)
