"""`solve`: the optimal value and policy, as the fixed point of Nguyen's Hamiltonian flow."""

from dataclasses import dataclass, replace

import numpy as np

from driftwise.bases.families import Basis, require_basis
from driftwise.control.checks.convergence import MAX_ERROR, WARN_ERROR, error_warnings, not_converged, value_scale
from driftwise.control.checks.logged import log_warnings
from driftwise.control.hamiltonian import Hamiltonian
from driftwise.control.learned import learn_problems
from driftwise.control.logarithms import in_logs, scaling_states
from driftwise.control.probing import Dynamics, choose_dynamics, probe
from driftwise.control.problem import Diffusion, Problem
from driftwise.control.rates import ModelRates
from driftwise.control.solution import Solution, SolveDiagnostics
from driftwise.control.solvers.base import Outcome, Solver, Task
from driftwise.control.solvers.collocation import Collocation
from driftwise.control.solvers.flow import Flow
from driftwise.control.solvers.grid import MAX_STATES, Grid
from driftwise.core.arguments import positive_number, whole_number
from driftwise.core.arrays import Floats
from driftwise.core.threads import single_threaded_blas
from driftwise.core.units import rate_per_unit
from driftwise.core.warnings import warn
from driftwise.logs.trajectories import Trajectories
from driftwise.report.progress import Progress, progress_line

#: The manual's tolerances: for a model of up to four states, for other problems, and where noise must be averaged.
_TOLERANCE, _LOOSE_TOLERANCE, _NOISY_TOLERANCE = 1e-3, 3e-3, 0.02
#: Errors are measured at this many states, so that a hundredth of them is still several.
_TEST_STATES = 600
#: They are drawn from this share of the range beyond each end and clipped, since errors are largest at the ends.
_OVERHANG = 0.05


@dataclass(frozen=True)
class _Settings:
    beta: float
    temperature: float
    lookahead: float | None
    richardson: bool | None
    basis: Basis | None
    seed: int
    tolerance: float
    #: The solver that the user asked for, if any.
    solver: Solver | None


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
    method: str | Solver = "newton",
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
        method: "newton"; "flow" for the paper's iteration V ← V + τ H(V); or a `Solver` of your own.
        flow_step: τ. By default, half the longest stable step.

    Raises:
        ConvergenceError: if the estimated error stays above 5%.
    """
    if not isinstance(problem, Problem | Trajectories):
        raise ValueError(f"solve takes a Diffusion, a Simulator or Trajectories; got {type(problem).__name__}")
    if not (isinstance(method, Solver) or method in ("newton", "flow")) or (flow_step is not None and method != "flow"):
        raise ValueError(f"method must be 'newton', 'flow' or a Solver, and flow_step needs 'flow'; got {method!r}")
    if method == "flow":
        method = Flow(basis, None if flow_step is None else positive_number(flow_step, "flow_step"))
    unit = problem.time_unit if isinstance(problem, Trajectories) else None
    usual = _TOLERANCE if isinstance(problem, Diffusion) and problem.dimension <= 4 else _LOOSE_TOLERANCE
    settings = _Settings(
        rate_per_unit(discount_rate, unit),
        positive_number(temperature, "temperature", or_zero=True),
        None if lookahead is None else positive_number(lookahead, "lookahead"),
        None if richardson is None else bool(richardson),
        require_basis(basis),
        whole_number(seed, "seed", 0),
        usual if tolerance is None else positive_number(tolerance, "tolerance"),
        method if isinstance(method, Solver) else None,
    )
    with progress_line("Solving") as progress:
        if isinstance(problem, Trajectories):
            solution = _solve_log(problem, settings, progress)
        else:
            solution = _solve_problem(problem, settings, progress)[0]
    for message in solution.diagnostics.warnings:
        warn(message)
    return solution


def _choose_solvers(dynamics: Dynamics, settings: _Settings) -> list[Solver]:
    """The solvers to try in turn, until one reaches the tolerance."""
    if settings.solver is not None:
        return [settings.solver]
    problem = dynamics.problem
    has_edges = bool(problem.walls) or problem.terminal is not None
    # A grid sees only two moments of the moves, which miss jumps, and are too noisy to prefer without a reason.
    suits_grid = problem.dimension <= MAX_STATES and (dynamics.exact or (dynamics.diffusive and has_edges))
    if settings.basis is not None or not suits_grid:
        return [Collocation(settings.basis)]
    return [Grid()] if has_edges and problem.dimension < MAX_STATES else [Collocation(has_fallback=True), Grid()]


def _best_outcome(solvers: list[Solver], task: Task) -> tuple[Outcome | None, int]:
    """The outcome with the least error, and its solver's place in the list."""
    best, winner = None, 0
    for place, solver in enumerate(solvers):
        outcome = solver.solve(task)
        if outcome and not (best and best.error < outcome.error):
            best, winner = outcome, place
        if best and best.error <= task.tolerance:
            break
    return best, winner


def _solve_problem(stated: Problem, settings: _Settings, progress: Progress, skip: int = 0) -> tuple[Solution, int]:
    """The solution, and how many solvers fell short before its own. The first `skip` are not tried."""
    logs = scaling_states(stated, settings.beta, settings.seed) & (settings.basis is None)
    problem = in_logs(stated, logs)
    dynamics = choose_dynamics(problem, settings.beta, settings.lookahead, settings.richardson, settings.seed)
    hamiltonian = Hamiltonian(dynamics, probe(dynamics, settings.seed), settings.temperature)
    tolerance = settings.tolerance if dynamics.exact else max(settings.tolerance, _NOISY_TOLERANCE)
    task = Task(hamiltonian, _test_states(problem, settings.seed), tolerance, settings.seed, progress)

    outcome, winner = _best_outcome(_choose_solvers(dynamics, settings)[skip:], task)
    if outcome is None or not outcome.error <= MAX_ERROR:
        raise not_converged(outcome.error if outcome else np.inf, settings.basis is not None)

    diagnostics = SolveDiagnostics(
        method=outcome.method,
        functions=outcome.function.space.size,
        sweeps=outcome.sweeps,
        residual=hamiltonian.residual(outcome.function, task.test_states),
        error=float(outcome.error),
        horizon=1 / settings.beta,
        time_unit=None,
        temperature=settings.temperature,
        lookahead=dynamics.lookahead,
        richardson=dynamics.richardson,
        warnings=error_warnings(outcome.error, tolerance),
        history=outcome.history,
    )
    rates, ranges = ModelRates(hamiltonian, outcome.function), (stated.state_range, stated.action_range, outcome.reach)
    periodic = hamiltonian.structure.periodic & ~logs
    return Solution(outcome.function, rates, tuple(stated.state_names), *ranges, periodic, logs, diagnostics), winner


def _solve_log(data: Trajectories, settings: _Settings, progress: Progress) -> Solution:
    """Solve the model that a log implies. Those of its two halves show how far chance moves the value."""
    with single_threaded_blas():
        whole, *halves = learn_problems(data, settings.beta)
    solution, skip = _solve_problem(whole, settings, progress)
    test, rough = _test_states(whole, settings.seed), replace(settings, tolerance=WARN_ERROR, solver=None)
    first, second = (_solve_problem(half, rough, progress, skip)[0].function.value(test) for half in halves)
    chance = float(np.abs(first - second).max() / 2 / value_scale(solution.function.value(test)))
    own = solution.diagnostics
    warnings = (*own.warnings, *log_warnings(whole, solution.greedy, test, data.state_names, chance))
    diagnostics = replace(own, error=own.error + chance, time_unit=data.time_unit, warnings=warnings)
    return replace(solution, state_names=data.state_names, diagnostics=diagnostics)


def _test_states(problem: Problem, seed: int) -> Floats:
    """Live states (t, d) over the range."""
    units = np.random.default_rng([seed, 2]).uniform(-_OVERHANG, 1 + _OVERHANG, (_TEST_STATES, problem.dimension))
    x = problem.state_range[0] + units.clip(0, 1) * problem.widths
    return x[~problem.stopped(x)]
