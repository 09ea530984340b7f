"""`solve`: the optimal value and policy, as the fixed point of Nguyen's Hamiltonian flow."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from driftwise.bases.families import Basis, require_basis
from driftwise.bases.function import Function
from driftwise.control import grid
from driftwise.control.dynamics import Lookahead
from driftwise.control.hamiltonian import Hamiltonian
from driftwise.control.learned import learn_problems
from driftwise.control.logarithms import in_logs, scaling_states
from driftwise.control.outcome import MAX_ERROR, ConvergenceError, Outcome, value_scale
from driftwise.control.problem import Diffusion, Problem
from driftwise.control.rates import ModelRates
from driftwise.control.region import choose_dynamics, explore
from driftwise.control.solution import Solution, SolveDiagnostics
from driftwise.control.spectral import Level, levels
from driftwise.core.arguments import positive_number, whole_number
from driftwise.core.arrays import Floats
from driftwise.core.threads import single_threaded_blas
from driftwise.core.units import rate_per_unit
from driftwise.core.warnings import warn
from driftwise.logs.trajectories import Trajectories
from driftwise.report.progress import Progress, progress_line

_TEST_STATES = 600
_NOISY_TOLERANCE = 0.02


@dataclass(frozen=True)
class _Settings:
    beta: float
    temperature: float
    lookahead: float | None
    richardson: bool | None
    basis: Basis | None
    seed: int
    tolerance: float
    flow: bool
    flow_step: float | None
    #: Whether polynomials are already known to fall short.
    needs_grid: bool = False


def solve(
    problem: Problem | Trajectories,
    *,
    discount_rate: float | str,
    temperature: float = 0,
    lookahead: float | None = None,
    richardson: bool | None = None,
    basis: Basis | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    method: str = "newton",
    flow_step: float | None = None,
) -> Solution:
    """Find the policy that maximises E[∫ exp(−βt) r dt], by solving H(V) = 0.

    Args:
        problem: a `Diffusion`, a `Simulator`, or a log whose actions vary.
        discount_rate: β, per unit of time.
        temperature: α, the reward per unit of time for each nat of the policy's entropy.
        lookahead: u, the time over which the advantage rate is measured. A model needs none.
        richardson: whether to cancel the lookahead's first-order bias.
        basis: the functions that V is built from. By default they are refined until the answer settles.
        tolerance: the relative error to aim for: 1e-3 for a model, and 3e-3 otherwise or past four states.
        method: "newton", or "flow" for the paper's iteration V ← V + τ H(V).
        flow_step: τ. By default, half the longest stable step.

    Raises:
        ConvergenceError: if the estimated error stays above 5%.
    """
    if not isinstance(problem, Problem | Trajectories):
        raise ValueError(f"solve takes a Diffusion, a Simulator or Trajectories; got {type(problem).__name__}")
    if method not in ("newton", "flow") or (flow_step is not None and method != "flow"):
        raise ValueError(f"method must be 'newton' or 'flow', and flow_step needs 'flow'; got {method!r}")
    unit = problem.time_unit if isinstance(problem, Trajectories) else None
    usual = 1e-3 if isinstance(problem, Diffusion) and problem.dimension <= 4 else 3e-3
    settings = _Settings(
        rate_per_unit(discount_rate, unit),
        positive_number(temperature, "temperature", or_zero=True),
        None if lookahead is None else positive_number(lookahead, "lookahead"),
        None if richardson is None else bool(richardson),
        require_basis(basis),
        whole_number(seed, "seed", 0),
        usual if tolerance is None else positive_number(tolerance, "tolerance"),
        method == "flow",
        None if flow_step is None else positive_number(flow_step, "flow_step"),
    )
    with progress_line("Solving") as progress:
        solution = (
            _from_log(problem, settings, progress)
            if isinstance(problem, Trajectories)
            else _solved(problem, settings, progress)
        )
    for message in solution.diagnostics.warnings:
        warn(message)
    return solution


def _from_log(data: Trajectories, settings: _Settings, progress: Progress) -> Solution:
    with single_threaded_blas():
        whole, *halves = learn_problems(data, settings.beta)
    solution = _solved(whole, settings, progress)
    test = _test_states(whole, settings.seed)
    rough = replace(settings, tolerance=0.01, flow=False, needs_grid="grid" in solution.diagnostics.method)
    first, second = (_solved(half, rough, progress).function.value(test) for half in halves)
    noise = float(np.abs(first - second).max() / 2 / value_scale(solution.function.value(test)))
    doubts = [*solution.diagnostics.warnings, *_leaving(whole, solution, test, data.state_names)]
    if noise > 2 * MAX_ERROR:
        doubts.append(f"The log is short for this: chance moves the value by about {noise:.0%}. Record more.")
    error = solution.diagnostics.error + noise
    facts = replace(solution.diagnostics, error=error, time_unit=data.time_unit, warnings=tuple(doubts))
    return replace(solution, state_names=data.state_names, diagnostics=facts)


def _leaving(problem: Diffusion, solution: Solution, test: Floats, names: tuple[str, ...]) -> Iterator[str]:
    """A warning for each end of the logged range through which the best policy nearly always drives."""
    for side, column in np.ndindex(problem.state_range.shape):
        x = np.where(np.arange(problem.dimension) == column, problem.state_range[side], test)
        if np.mean((2 * side - 1) * problem.drifts(x, solution.greedy(x))[:, column] > 0) > 0.9:
            yield (
                f"The best policy drives {names[column]} {('below', 'above')[side]} its logged range, so the value "
                "rests on extrapolation. Record there, and solve again."
            )


def _test_states(problem: Problem, seed: int) -> Floats:
    """Live states over the range, a tenth of whose entries lie at its ends."""
    units = np.random.default_rng([seed, 2]).uniform(-0.05, 1.05, (_TEST_STATES, problem.dimension)).clip(0, 1)
    x = problem.state_range[0] + units * np.ptp(problem.state_range, axis=0)
    return x[~problem.stopped(x)]


def _solved(stated: Problem, settings: _Settings, progress: Progress) -> Solution:
    logs = scaling_states(stated, settings.beta, settings.seed) & (settings.basis is None)
    problem = in_logs(stated, logs)
    dynamics = choose_dynamics(problem, settings.beta, settings.lookahead, settings.richardson, settings.seed)
    settings = settings if dynamics.exact else replace(settings, tolerance=max(settings.tolerance, _NOISY_TOLERANCE))
    region, test = explore(dynamics, settings.seed), _test_states(problem, settings.seed)
    hamiltonian = Hamiltonian(dynamics, region, settings.temperature)
    has_edges = bool(problem.walls) or problem.terminal is not None
    can_grid = problem.dimension <= grid.MAX_STATES and settings.basis is None and not settings.flow
    can_grid &= dynamics.exact or (dynamics.diffusive and has_edges)
    level = (
        None
        if can_grid and (settings.needs_grid or (has_edges and problem.dimension < 3))
        else _best_level(hamiltonian, settings, test, progress, can_grid)
    )
    outcome = None if level is None else level.outcome
    history: list[float] = []
    if can_grid and (outcome is None or not outcome.error <= settings.tolerance):
        on_grid = grid.GridSolver(hamiltonian, test, settings.tolerance, progress).solve()
        outcome = outcome if outcome and outcome.error < on_grid.error else on_grid
    if outcome is None or not outcome.error <= MAX_ERROR:
        verdict = (
            f"its estimated error is {outcome.error:.0%}" if outcome and outcome.error < 10 else "no two attempts agree"
        )
        raise ConvergenceError(
            f"the solve did not converge: {verdict}. The value may be infinite, "
            "if the state or reward can grow faster than discount_rate. Otherwise try a narrower state_range, "
            "a positive temperature or some volatility to smooth the value, or "
            + ("a larger basis, or none" if settings.basis else "a basis that suits the problem")
        )
    if settings.flow and level is not None:
        outcome, history = _by_flow(level, settings)

    doubt = (
        f"The value is uncertain by about {outcome.error:.1%}: it has kinks, or more detail than the solver can afford."
    )
    facts = SolveDiagnostics(
        method=outcome.method,
        functions=outcome.function.space.size,
        sweeps=outcome.sweeps,
        residual=hamiltonian.residual(outcome.function, test),
        error=float(outcome.error),
        horizon=1 / settings.beta,
        time_unit=None,
        temperature=settings.temperature,
        lookahead=dynamics.lookahead if isinstance(dynamics, Lookahead) else None,
        richardson=isinstance(dynamics, Lookahead) and dynamics.richardson,
        warnings=(doubt,) * bool(outcome.error > max(MAX_ERROR / 5, settings.tolerance)),
        history=tuple(history),
    )
    rates, ranges = ModelRates(hamiltonian, outcome.function), (stated.state_range, stated.action_range, outcome.reach)
    return Solution(outcome.function, rates, tuple(stated.state_names), *ranges, region.periodic & ~logs, logs, facts)


def _best_level(
    hamiltonian: Hamiltonian, settings: _Settings, test: Floats, progress: Progress, can_grid: bool
) -> Level | None:
    """Refine until the answer settles, or stops improving."""
    best, errors = None, []
    with suppress(ConvergenceError):  # An overflow at one degree leaves the ones before it standing.
        for level in levels(hamiltonian, settings.basis, test, settings.tolerance, settings.seed, progress):
            errors.append(level.outcome.error)
            if settings.basis is not None or errors[-1] <= min(errors):
                best = level
            if settings.basis is None and _enough(errors, level.collocation.space.size, settings.tolerance, can_grid):
                break
    return best


def _enough(errors: list[float], size: int, tolerance: float, can_grid: bool) -> bool:
    """Whether to stop refining. With a grid to fall back on, there is less reason to go on."""
    if errors[-1] <= tolerance or len(errors) < 3:
        return errors[-1] <= tolerance
    if can_grid:
        return errors[-1] > 0.5 * errors[-3] or (size > 200 and errors[-1] == np.inf)
    stalled = size > 600 and errors[-1] > 0.7 * errors[-2] and min(errors) < MAX_ERROR / 5
    return stalled or errors[-1] > 2 * errors[-3]


def _by_flow(level: Level, settings: _Settings) -> tuple[Outcome, list[float]]:
    """Run the explicit flow from V = 0, in the space that Newton's method found adequate."""
    collocation, dynamics = level.collocation, level.collocation.hamiltonian.dynamics
    step = (
        settings.flow_step
        or min(
            collocation.stable_step(level.solved),
            getattr(dynamics, "lookahead", np.inf),
            1 / collocation.hamiltonian.region.pace,
        )
        / 2
    )
    if not step:
        raise ConvergenceError(
            "the explicit flow is unstable at any step in this space. Use a smaller basis, or method='newton'"
        )
    solved, history = collocation.flow(step, 0.01 * settings.tolerance)
    return replace(
        level.outcome, function=Function(collocation.space, solved.coefficients), method="flow", sweeps=len(history)
    ), history
