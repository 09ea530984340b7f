"""The witness in a form to look at: the fitted value beside the reward that followed, by decile of the value."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from driftwise.bases.estimated import EstimatedFunction
from driftwise.bases.kernels.dense import DenseDesign
from driftwise.core.arrays import Floats
from driftwise.evaluation.estimators.scores import TRACED_GROUPS
from driftwise.evaluation.estimators.traces import Joints, Legs, add_traced_sums
from driftwise.evaluation.provenance import Provenance
from driftwise.logs.between.windows import Rule, cut_windows, residuals
from driftwise.logs.chunks import Chunk
from driftwise.logs.passes import CHUNK_ROWS, sweep


class Calibration(NamedTuple):
    """For each decile that has rows. Rows with the same value share one."""

    rows: Floats
    fitted: Floats
    #: The mean discounted reward that followed. Past the end of a recording, the fit stands in for it.
    realised: Floats
    #: The standard error of realised − fitted.
    error: Floats


def calibration(provenance: Provenance, function: EstimatedFunction) -> Calibration:
    log = provenance.log.unchanged()
    edges = np.unique(np.quantile(function.value(log.summary.sample), np.arange(1, 10) / 10, method="lower"))
    rule = replace(provenance.rule.in_single_steps(), proportion=None)
    excess, totals, parts = sweep(log.data, partial(_sums, function, rule, edges))
    Joints.joined(parts).add_to(excess)
    used = totals[0] > 0
    (rows, values), excess = totals[:, used], excess[:, used]
    error = np.sqrt(len(excess)) * excess.std(axis=0, ddof=1)
    return Calibration(rows, values / rows, (values + excess.sum(axis=0)) / rows, error / rows)


def _sums(
    function: EstimatedFunction, rule: Rule, edges: Floats, chunks: Iterator[Chunk]
) -> tuple[Floats, Floats, list[Joints]]:
    excess, totals, joints = np.zeros((TRACED_GROUPS, len(edges) + 1)), np.zeros((2, len(edges) + 1)), []
    for chunk in chunks:
        windows, value = cut_windows(chunk, rule), function.value(chunk.states)
        design = DenseDesign((np.arange(len(edges) + 1)[:, None] == edges.searchsorted(value)) * ~chunk.terminal * 1.0)
        legs = Legs.of(chunk, *chunk.blocks(TRACED_GROUPS, CHUNK_ROWS, 1), windows.onward)
        joints.append(add_traced_sums(design, legs, windows.onward, residuals(value, windows), excess))
        totals += design.values[:, chunk.own].sum(axis=1), design.values[:, chunk.own] @ value[chunk.own]
    return excess, totals, joints
