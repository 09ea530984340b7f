"""An agent's training as plain arrays, for its plot and its report."""

import os

import numpy as np

from driftwise.agents.agent import Agent
from driftwise.report.figures import Picture, curves_figure
from driftwise.report.page import Section, write_page

_CURVES = {"total": "episode total", "discounted": "discounted total", "temperature": "temperature α"}


def draw(agent: Agent) -> Picture:
    """Each evaluation against the steps taken, with the returned agent marked."""
    names = [name for name in _CURVES if name != "temperature" or agent.entropy_weight]
    curves = {_CURVES[name]: np.array([row[name] for row in agent.history]) for name in names}
    steps = np.array([row["steps"] for row in agent.history])
    return curves_figure(steps, "environment steps", curves, steps == agent.diagnostics.kept_steps, "returned")


def write_report(agent: Agent, path: str | os.PathLike[str]) -> None:
    """The summary, the warnings, the curves and the settings on one page."""
    facts = agent.diagnostics
    caption = f"Means over the same {facts.settings['test_episodes']} episodes each time, without exploration."
    table = [
        ("Setting", "Value"),
        *((name, "chosen" if value is None else str(value)) for name, value in facts.settings.items()),
    ]
    sections = [Section("Evaluations", caption, draw(agent)), Section("Settings", "", table=table)]
    write_page(path, f"An agent for {facts.environment}", facts.facts(), facts.warnings, sections)
