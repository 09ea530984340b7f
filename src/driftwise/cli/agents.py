"""The commands that train and score agents."""

import importlib
import re
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import driftwise
from driftwise.cli.options import DiscountRate, Json, Report, Save
from driftwise.cli.output import collecting_warnings, print_json, print_text, write_outputs

_ENV_HELP = "A task such as cheetah-run, a Gymnasium id, or FILE.py:NAME for a class or function that makes one."
#: About how many evaluations are printed, to fit a screen. The log has them all.
_SHOWN = 10
_PAGE_START = b"<!doctype html>"


def train(
    env: Annotated[str, Argument(help=_ENV_HELP)],
    discount_rate: DiscountRate,
    algorithm: Annotated[str, Option(help="ct-sac or ct-td3.")] = "ct-sac",
    target: Annotated[str, Option(help="plain or richardson.")] = "plain",
    paper: Annotated[bool, Option("--paper", help="Use the published settings.")] = False,
    steps: Annotated[int | None, Option(help="Total environment steps.", show_default="200,000")] = None,
    seconds: Annotated[float | None, Option(help="Total wall time.", show_default=False)] = None,
    seed: int = 0,
    directory: Annotated[
        Path | None, Option(help="For the checkpoint, agent, log and report.", show_default="runs/ENV-ALGORITHM-SEED")
    ] = None,
    as_json: Json = False,
    report: Report = None,
    save: Save = None,
) -> None:
    """Train an agent. Run the same command again to resume, with a larger total if need be."""
    from driftwise.agents.train import choose_algorithm

    kind = type(choose_algorithm(algorithm))
    settings = (kind.paper if paper else kind)(target=target)
    directory = directory or Path("runs") / re.sub(r"[^\w-]+", "-", f"{env}-{kind.name}-{seed}").strip("-")
    report = report or directory / "report.html"
    _protect(directory, report, save)
    with collecting_warnings() as warnings:
        budget: dict[str, Any] = {"steps": steps, "seconds": seconds, "seed": seed, "directory": directory}
        try:
            agent = driftwise.train(_source(env), discount_rate=discount_rate, algorithm=settings, **budget)
        except KeyboardInterrupt:
            print(f"Stopped. The same command resumes from {directory}.", file=sys.stderr)
            raise
        write_outputs(agent, report, save)
    if as_json:
        print_json(asdict(agent.diagnostics) | {"directory": str(directory), "history": agent.history})
        return
    rows = [*agent.history[: -1 : len(agent.history) // _SHOWN + 1], agent.history[-1]]
    columns = [(name, [row[name] for row in rows]) for name in ("steps", "seconds", "total", "discounted", "rate_sum")]
    print_text([*agent.diagnostics.facts(), f"The agent and its log are in {directory}."], columns, warnings)


def score(
    agent: Annotated[Path, Argument(help="A saved agent, or the directory of a run.")],
    env: Annotated[str, Argument(help=_ENV_HELP)],
    episodes: int = 10,
    seed: int = 0,
    as_json: Json = False,
) -> None:
    """Play fresh episodes with a saved agent, and print what it earns."""
    loaded = driftwise.load(agent / "agent.dw" if agent.is_dir() else agent)
    if not isinstance(loaded, driftwise.Agent):
        raise ValueError(f"{agent} does not hold an agent; score takes a file from train")
    result = loaded.score(_source(env), episodes=episodes, seed=seed)
    if as_json:
        print_json(result.means() | {"episodes": asdict(result)})
    else:
        print_text([str(result)])


def _protect(directory: Path, report: Path, save: Path | None) -> None:
    """Refuse an output that would replace a file of the run, or any file but an earlier output of its kind.

    An environment may read any file, so what is an input cannot be told from the command.
    """
    from driftwise.agents.directory import AGENT, CHECKPOINT, LOG

    def key(path: Path) -> str:
        return str(path.expanduser().resolve()).casefold()  # Some file systems ignore letter case.

    kept = [directory, directory / CHECKPOINT, directory / LOG]
    outputs = [
        ("--report", report, [*kept, directory / AGENT], _is_report),
        ("--save", save, [*kept, report], _is_agent),
    ]
    for option, path, others, replaceable in outputs:
        if path is None:
            continue
        if key(path) in map(key, others):
            raise ValueError(f"{option} {path} would replace another file of this run; give another name")
        path = path.expanduser()
        if path.is_file() and path.stat().st_size and not replaceable(path):
            raise ValueError(f"{option} {path} would replace a file of another kind; give another name, or remove it")


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_PAGE_START)) == _PAGE_START


def _is_agent(path: Path) -> bool:
    from driftwise.core import container

    with suppress(ValueError):
        return container.read(path)[0] == "agent"
    return False


def _source(text: str) -> Any:
    """What `text` names. Gymnasium's own form, MODULE:ID, is left for it to make."""
    home, _, name = text.rpartition(":")
    if not home or not name.isidentifier():
        return text
    path = Path(home)
    sys.path.insert(0, str(path.parent if path.suffix == ".py" else "."))
    wanted = path.stem if path.suffix == ".py" else home
    try:
        return getattr(importlib.import_module(wanted), name)
    except (ModuleNotFoundError, AttributeError) as error:
        if error.name not in (wanted, name):
            raise
        raise ValueError(f"cannot find {name} in {home}: {error}") from None
