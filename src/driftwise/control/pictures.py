"""A solution as plain arrays, for its plot and its report."""

import os

import numpy as np

from driftwise.control.solution import Solution
from driftwise.core.arguments import default_names
from driftwise.report.figures import Picture, panels_figure
from driftwise.report.page import Section, write_page


def draw(solution: Solution) -> Picture:
    """The value and each action over the first one or two states, with any others mid-range."""
    shown = min(len(solution.state_names), 2)
    low, high = solution.state_range[:, :shown]
    nodes = np.linspace(low, high, 400 if shown == 1 else 120).T
    x = np.tile(solution.state_range.mean(axis=0), (nodes.shape[1] ** shown, 1))
    x[:, :shown] = np.stack(np.meshgrid(*nodes), axis=-1).reshape(-1, shown)
    actions = solution.act(x)
    names = [f"best action {name}" for name in default_names(actions.shape[1], "")]
    return panels_figure(
        nodes, solution.state_names, {"value": solution.value(x), **dict(zip(names, actions.T, strict=True))}
    )


def write_report(solution: Solution, path: str | os.PathLike[str]) -> None:
    """The summary, the warnings and the plot on one page."""
    caption = "Over the first two states, with the others mid-range." if len(solution.state_names) > 2 else ""
    title, facts = f"Optimal control over {', '.join(solution.state_names)}", solution.diagnostics
    write_page(path, title, facts.facts(), facts.warnings, [Section("Value and policy", caption, draw(solution))])
