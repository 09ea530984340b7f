"""The `driftwise` command."""

import atexit
import gc
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import driftwise
from driftwise.cli import agents
from driftwise.cli.options import (
    At,
    BasisText,
    DiscountRate,
    Json,
    Log,
    Order,
    Report,
    Save,
    connected,
    parse_basis,
    parse_points,
    reads_log,
)
from driftwise.cli.output import collecting_warnings, print_json, print_text, printable, write_outputs
from driftwise.core.extras import MissingExtraError

app = typer.Typer(
    help="Reinforcement learning in continuous time, on the clock that the data really has.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
#: Where results are shown without --at.
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
#: This many rows place a quantile to a standard error of 0.5/√n, or 0.4% of the rows.
_SAMPLE_ROWS = 1 << 14


@app.command()
@reads_log
def evaluate(
    log: Log,
    discount_rate: DiscountRate,
    at: At = None,
    basis: BasisText = None,
    order: Order = None,
    as_json: Json = False,
    report: Report = None,
    save: Save = None,
    stream: Annotated[bool | None, typer.Option(help="Read a piece at a time.", show_default="if large")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.", metavar="ADDRESS")] = None,
) -> None:
    """Estimate the value and its gradient from a log, with 95% intervals."""
    from driftwise.logs.trajectories import typical_states

    log.protect(report, save)
    with collecting_warnings() as warnings, connected(scheduler) as client:
        data = log.open(True if scheduler else stream)
        asked = parse_points(at, data.state_names) if at else None
        fit = driftwise.evaluate(
            data, discount_rate=discount_rate, basis=parse_basis(basis), order=order, client=client
        )
        assert fit.provenance is not None
        x = typical_states(fit.provenance.log.summary.sample, _QUANTILES) if asked is None else asked
        value, gradient, (low, high) = fit.value(x), fit.gradient(x), fit.interval(x)
        slope_low, slope_high = fit.gradient_interval(x)
        write_outputs(fit, report, save)
    if as_json:
        results = {"at": x, "value": value, "low": low, "high": high, "gradient": gradient}
        results |= {"gradient_low": slope_low, "gradient_high": slope_high}
        print_json(asdict(fit.diagnostics) | {"states": fit.state_names, **results, "warnings": warnings})
        return
    names = fit.state_names
    slopes = ["gradient"] if len(names) == 1 else [f"d/d {name}" for name in names]
    columns = [*zip(names, x.T, strict=True), ("value", value), ("95% low", low), ("95% high", high)]
    print_text(fit.diagnostics.facts(), [*columns, *zip(slopes, gradient.T, strict=True)], warnings)


@app.command()
@reads_log
def backtest(
    log: Log,
    discount_rate: DiscountRate,
    basis: BasisText = None,
    order: Order = None,
    folds: Annotated[int, typer.Option(help="How many stretches to forecast.")] = 5,
    as_json: Json = False,
) -> None:
    """Fit on the past and score the forecasts on what followed, beside naive ones."""
    with collecting_warnings() as warnings:
        data = log.read()
        test = driftwise.backtest(data, discount_rate=discount_rate, basis=parse_basis(basis), order=order, folds=folds)
    if as_json:
        errors = {name: getattr(test, name) for name in ("error", "mean_reward_error", "current_reward_error", "folds")}
        counts = {"rows": len(data), "dropped": data.dropped, "scored": len(test.rows)}
        print_json(counts | errors | {"warnings": warnings})
    else:
        print_text([f"{len(data):,} rows kept and {data.dropped:,} dropped.", str(test)], messages=warnings)


@app.command()
@reads_log
def solve(
    log: Log,
    discount_rate: DiscountRate,
    temperature: Annotated[float, typer.Option(help="The reward per unit time for each nat of entropy.")] = 0.0,
    at: At = None,
    as_json: Json = False,
    report: Report = None,
    save: Save = None,
) -> None:
    """Find the optimal policy and its value from a log whose actions vary."""
    from driftwise.logs.passes import sample_of
    from driftwise.logs.trajectories import typical_states

    log.protect(report, save)
    with collecting_warnings() as warnings:
        data = log.read()
        if at:
            x = parse_points(at, data.state_names)
        else:
            x = typical_states(sample_of(data, _SAMPLE_ROWS, lambda chunk, rows: chunk.states[rows]), _QUANTILES)
        best = driftwise.solve(data, discount_rate=discount_rate, temperature=temperature)
        value, gradient, action = best.value(x), best.gradient(x), best.act(x)
        write_outputs(best, report, save)
    if as_json:
        results = {"rows": len(data), "dropped": data.dropped, "states": data.state_names, "at": x, "value": value}
        print_json(asdict(best.diagnostics) | results | {"gradient": gradient, "action": action, "warnings": warnings})
        return
    actions = zip((f"best {name}" for name in log.action or ()), action.T, strict=True)
    columns = [*zip(data.state_names, x.T, strict=True), ("value", value), *actions]
    print_text([f"{len(data):,} rows kept and {data.dropped:,} dropped.", *best.diagnostics.facts()], columns, warnings)


app.command()(agents.train)
app.command()(agents.score)


@app.command()
def compare(
    first: Annotated[Path, typer.Argument(help="A fit from evaluate --save.")],
    second: Annotated[Path, typer.Argument(help="A fit to another log of the same states.")],
    at: At = None,
    as_json: Json = False,
) -> None:
    """The mean difference in value between two saved fits, with its 95% interval."""
    with collecting_warnings() as warnings:
        a, b = driftwise.load(first), driftwise.load(second)
        if not (isinstance(a, driftwise.Fit) and isinstance(b, driftwise.Fit)):
            raise ValueError("compare takes two files from evaluate --save")
        warnings += [f"{path}: {text}" for path, fit in ((first, a), (second, b)) for text in fit.diagnostics.warnings]
        x = parse_points(at, a.state_names) if at else a.support.central(_QUANTILES)
        result = driftwise.compare(a, b, at=x)
    if as_json:
        print_json(asdict(result) | {"at": x, "warnings": warnings})
    else:
        print_text([f"{result}\nThe mean is over these states:"], list(zip(a.state_names, x.T, strict=True)), warnings)


@app.command()
def demo(rows: Annotated[int, typer.Option(help="The length of the log.")] = 100_000, seed: int = 0) -> None:
    """Evaluate a generated log whose true value is known."""
    process, x = driftwise.problems.OrnsteinUhlenbeck(), [-2.0, -1.0, 0.0, 1.0, 2.0]
    with collecting_warnings() as warnings:
        fit = driftwise.evaluate(process.simulate(rows, 0.05, clock="bursty", seed=seed), discount_rate=1)
        (low, high), slope = fit.interval(x), fit.gradient(x)[:, 0]
        values = [
            ("x", x),
            ("true value", process.value(x, 1)),
            ("value", fit.value(x)),
            ("95% low", low),
            ("95% high", high),
        ]
    title = "dX = -X dt + sqrt(2) dW with reward X^2, seen on a clock whose steps differ by 15 to 1."
    slopes = [("true gradient", process.gradient(x, 1)[:, 0]), ("gradient", slope)]
    print_text([title, *fit.diagnostics.facts()], [*values, *slopes], warnings)


def main() -> None:
    """Run the command. Bad input ends with its message, not a traceback."""
    # Imports make many objects and little garbage. Collecting among them would take a third of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except (ValueError, OSError, MissingExtraError) as error:
        sys.exit(printable(f"Error: {error}"))
