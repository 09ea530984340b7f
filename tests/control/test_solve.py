import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import driftwise as dw
from driftwise import problems

RNG = np.random.default_rng(0)
KNOWN = {
    "lqr": problems.lqr(),
    "unstable": problems.lqr(3, discount_rate=0.1),
    "spring": problems.spring(),
    "two actions": problems.lqr(RNG.normal(size=(3, 3)), RNG.normal(size=(3, 2))),
    "merton": problems.merton(),
    "bold merton": problems.merton(aversion=0.5, excess=0.03),
    "liquidation": problems.liquidation(),
    "nonlinear 2": problems.manufactured(2),
    "nonlinear 4": problems.manufactured(4),
}


def states(problem, count=300):
    return np.random.default_rng(1).uniform(*problem.state_range, (count, problem.dimension))


def error(found, truth):
    return np.abs(found - truth).max() / np.abs(truth).max()


def solved(known, simulate=False, **settings):
    return dw.solve(known.simulator() if simulate else known.problem, discount_rate=known.discount_rate, **settings)


@pytest.mark.parametrize("simulate", [False, True], ids=["model", "simulator"])
@pytest.mark.parametrize("name", KNOWN)
def test_closed_forms(name, simulate):
    known, best = KNOWN[name], solved(KNOWN[name], simulate)
    x = states(known.problem)
    assert error(best.value(x), known.value(x)) < 1e-3
    assert error(best.act(x), known.act(x)) < 0.02
    shift = 1e-5 * np.eye(x.shape[1])[0]
    assert error(best.gradient(x)[:, 0], (known.value(x + shift) - known.value(x - shift)) / 2e-5) < 0.01
    assert best.diagnostics.warnings == ()


def test_a_ten_state_black_box():
    rng = np.random.default_rng(3)
    known = problems.lqr(0.3 * rng.normal(size=(10, 10)), rng.normal(size=(10, 2)))
    x = states(known.problem)
    assert error(solved(known, simulate=True).value(x), known.value(x)) < 1e-3


@pytest.mark.parametrize("actions", [1, 2, 3])
def test_the_soft_value_and_its_gaussian_policy(actions):
    known = problems.lqr(0.2 * np.eye(actions), np.triu(np.ones((actions, actions))), cost=2, temperature=0.4)
    best, x = solved(known, temperature=0.4), states(known.problem)
    assert error(best.value(x), known.value(x)) < 1e-4
    draws = best.sample(np.tile(x[0], (4000, 1)), np.random.default_rng(0))
    np.testing.assert_allclose(draws.mean(axis=0), known.act(x[:1])[0], atol=0.02)
    np.testing.assert_allclose(draws.var(axis=0), 0.4 / (2 * 2), rtol=0.08)


def test_a_soft_policy_against_a_limit():
    """With r = a on [0, 1] and no dynamics, V = (α/β) log ∫ exp(a/α) da, and the policy is exponential."""
    problem = dw.Diffusion(lambda x, a: -x, lambda x, a: 0, lambda x, a: a, state_range=(-1, 1), action_range=(0, 1))
    best = dw.solve(problem, discount_rate=2, temperature=0.05)
    assert best.value([0.3])[0] == pytest.approx(0.025 * np.log(0.05 * np.expm1(20)), rel=1e-6)
    assert best.sample(np.zeros(4000), np.random.default_rng(0)).mean() == pytest.approx(0.95, abs=0.003)


def test_the_advantage_is_the_loss_from_a_wrong_action():
    known = KNOWN["lqr"]
    x, a = states(known.problem), np.linspace(-2, 2, 300)[:, None]
    np.testing.assert_allclose(solved(known).advantage(x, a), -((a - known.act(x))[:, 0] ** 2), atol=1e-4)


def chain_value(problem, beta, axes, actions, step, wrap=False):
    """An independent check: policy iteration on a Markov chain that takes short steps and interpolates."""
    x = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    moves, rewards = [], []
    for action in actions:
        a = np.full((len(x), 1), action)
        middle = x + problem.drifts(x, a) * step / 2
        mean, push = x + problem.drifts(middle, a) * step, problem.volatilities(x, a) * step**0.5
        matrix = 0
        for later in (mean + push, mean - push):
            later[:, 0] = (later[:, 0] + np.pi) % (2 * np.pi) - np.pi if wrap else later[:, 0]
            places = [
                np.interp(column, axis, np.arange(len(axis)) * (1 - 1e-12))
                for column, axis in zip(later.T, axes, strict=True)
            ]
            for corner in np.ndindex((2,) * len(axes)):
                weight = np.prod([p % 1 if up else 1 - p % 1 for p, up in zip(places, corner, strict=True)], axis=0)
                node = np.ravel_multi_index(
                    [p.astype(int) + up for p, up in zip(places, corner, strict=True)], [*map(len, axes)]
                )
                matrix = matrix + sparse.csr_array((weight / 2, (np.arange(len(x)), node)), (len(x),) * 2)
        blocked = (np.abs(mean - mean.clip(*problem.wall_range)) > 1e-9).any(axis=1)
        moves.append(np.exp(-beta * step) * matrix)
        rewards.append(problem.rewards(middle, a) * -np.expm1(-beta * step) / beta - 1e6 * blocked)
    moves, rewards, value = sparse.vstack(moves, "csr"), np.concatenate(rewards), np.zeros(len(x))
    for _ in range(25):
        chosen = (rewards + moves @ value).reshape(len(actions), -1).argmax(axis=0) * len(x) + np.arange(len(x))
        value, old = spsolve((sparse.eye_array(len(x)) - moves[chosen]).tocsc(), rewards[chosen]), value
        if np.abs(value - old).max() < 1e-5:
            break
    inside = ((x >= problem.state_range[0]) & (x <= problem.state_range[1])).all(axis=1)
    return x[inside], value[inside]


def earned(problem, best, start, episodes=1500, **settings):
    """The mean discounted return of a rollout from one state, and its standard error."""
    log = dw.rollout(problem, best, start=[start], episodes=episodes, **settings)
    step, beta = np.diff(log.times).max(), best.discount_rate
    returns = np.bincount(log.episodes, log.rewards * np.exp(-beta * (log.times + step / 2)))
    return returns.mean(), returns.std() / episodes**0.5


@pytest.fixture(scope="module")
def battery():
    return solved(problems.battery())


@pytest.fixture(scope="module")
def pendulum():
    return solved(problems.pendulum(), tolerance=0.015)


def test_the_battery_matches_an_independent_chain(battery):
    axes = [np.linspace(0, 1, 101), np.linspace(-4, 4, 81)]
    x, truth = chain_value(problems.battery().problem, 0.5, axes, [-1, 0, 1], 0.01)
    axes[1] = np.linspace(-4, 4, 161)
    finer = chain_value(problems.battery().problem, 0.5, axes, [-1, 0, 1], 0.01)
    assert error(battery.value(finer[0]), finer[1]) < min(error(battery.value(x), truth), 0.02)


def test_the_battery_is_bang_bang_and_respects_its_walls(battery):
    np.testing.assert_allclose(battery.act([[0.5, -1], [0.5, 1], [0, 2], [1, -2]])[:, 0], [1, -1, 0, 0], atol=1e-3)
    simulated = solved(problems.battery(), simulate=True)
    x = states(problems.battery().problem)
    assert error(simulated.value(x), battery.value(x)) < 3e-3


def test_the_pendulum_matches_an_independent_chain_and_swings(pendulum):
    axes = [np.linspace(-np.pi, np.pi, 161), np.linspace(-4.5, 4.5, 201)]
    x, truth = chain_value(problems.pendulum().problem, 0.5, axes, np.linspace(-0.6, 0.6, 7), 0.09, wrap=True)
    assert np.sqrt(np.mean((pendulum.value(x) - truth) ** 2)) < 0.01 * np.ptp(truth)
    np.testing.assert_allclose(pendulum.value(x[::999] + np.array([4 * np.pi, 0])), pendulum.value(x[::999]), atol=1e-3)
    # At the bottom it pushes the way that it is already moving, to gain energy.
    assert np.sign(pendulum.act([[np.pi, 1], [np.pi, -1]])[:, 0]).tolist() == [1, -1]


def test_a_limit_that_binds():
    problem = dw.Diffusion(
        lambda x, a: a, lambda x, a: 0.5, lambda x, a: -(x**2) - 0.1 * a**2, state_range=(-2, 2), action_range=(-1, 1)
    )
    x, truth = chain_value(problem, 1, [np.linspace(-4, 4, 4001)], np.linspace(-1, 1, 41), 0.0016)
    best = dw.solve(problem, discount_rate=1)
    assert error(best.value(x), truth) < 1e-3
    np.testing.assert_allclose(best.act([-2, 2])[:, 0], [1, -1])


def test_a_process_that_leaves_the_range_for_good():
    """dX = dt + dW with reward cos x has V = Re exp(ix) / (β + 1/2 − i)."""
    problem = dw.Diffusion(
        lambda x, a: 1, lambda x, a: 1, lambda x, a: np.cos(x) - a**2, state_range=(-1, 1), action_range=(-1, 1)
    )
    x = np.linspace(-1, 1, 21)
    assert error(dw.solve(problem, discount_rate=0.3).value(x), (np.exp(1j * x) / (0.8 - 1j)).real) < 1e-3


def test_a_controlled_process_that_leaves_the_range_is_not_given_a_bubble():
    problem = dw.Diffusion(
        lambda x, a: 1 + a, lambda x, a: 1, lambda x, a: np.cos(x) - a**2, state_range=(-1, 1), action_range=(-3, 3)
    )
    x, truth = chain_value(
        problem, 0.3, [np.linspace(-np.pi, np.pi, 1501)], np.linspace(-1.5, 1.5, 61), 0.004, wrap=True
    )
    assert error(dw.solve(problem, discount_rate=0.3).value(x), truth) < 5e-3


def test_stopping_inside_the_range():
    """Brownian motion that is paid 1 on reaching ±0.77 is worth cosh(x√(2β)) / cosh(0.77√(2β))."""
    settings = {"terminal": lambda x: np.abs(x) >= 0.77, "terminal_value": lambda x: 1}
    problem = dw.Diffusion(
        lambda x, a: 0, lambda x, a: 1, lambda x, a: -(a**2), state_range=(-1, 1), action_range=(-1, 1), **settings
    )
    x = np.linspace(-1, 1, 41)
    assert error(dw.solve(problem, discount_rate=2).value(x), np.minimum(np.cosh(2 * x) / np.cosh(1.54), 1)) < 1e-3


def test_a_payoff_at_a_deadline_keeps_constant_dynamics_from_passing_for_an_angle():
    """Merton without consumption: V = 2√x · exp((μ²/2σ² − β) · time left)."""
    problem = dw.Diffusion(
        lambda x, a: np.column_stack([0.06 * x[:, 0] * a[:, 0], -np.ones(len(x))]),
        lambda x, a: x * a * [0.25, 0],
        lambda x, a: 0,
        state_range=([0.5, 0], [2, 2]),
        action_range=(0, 3),
        terminal=lambda x: x[:, 1] <= 0,
        terminal_value=lambda x: 2 * np.sqrt(x[:, 0]),
    )
    x = states(problem)
    assert (
        error(dw.solve(problem, discount_rate=0.1).value(x), 2 * x[:, 0] ** 0.5 * np.exp((0.0288 - 0.1) * x[:, 1]))
        < 1e-3
    )


def test_a_policy_cannot_live_off_the_edge_of_the_grid():
    """Eating a cake at rate a for 2√a is worth 2√(x / 2β)."""
    settings = {"state_range": (0.5, 2), "action_range": (0, 20), "terminal": lambda x: x <= 0}
    problem, x = (
        dw.Diffusion(lambda x, a: -a, lambda x, a: 0, lambda x, a: 2 * a**0.5, **settings),
        np.linspace(0.5, 2, 9),
    )
    assert error(dw.solve(problem, discount_rate=1).value(x), (2 * x) ** 0.5) < 5e-3


def test_a_simulator_may_wrap_its_angle():
    def step(x, a, dt, rng):
        return (x + dt + dt**0.5 * rng.normal(size=x.shape)) % (2 * np.pi)

    problem = dw.Simulator(step, lambda x, a: np.cos(x) - a**2, state_range=(0, 2 * np.pi), action_range=(-1, 1))
    x = np.linspace(0, 6, 21)
    assert error(dw.solve(problem, discount_rate=0.3).value(x), (np.exp(1j * x) / (0.8 - 1j)).real) < 3e-3


def test_a_simulator_with_jumps():
    """Unit jumps at rate 1 that decay at rate 1, with reward x, are worth x/2 + 1/2."""

    def step(x, a, dt, rng):
        return (x * np.exp(-dt / 2) + rng.poisson(dt, x.shape)) * np.exp(-dt / 2)

    best = dw.solve(
        dw.Simulator(step, lambda x, a: x - a**2, state_range=(0, 3), action_range=(-1, 1)), discount_rate=1
    )
    assert error(best.value([0, 1, 3]), np.array([0.5, 1, 2])) < 0.02


@pytest.mark.parametrize(
    ("name", "start", "settings"),
    [
        ("lqr", [0.8], {"step": 0.01}),
        ("spring", [1, 0], {"step": 0.02, "episodes": 200}),
        ("merton", [1.0], {"step": 0.5, "duration": 110, "episodes": 300}),
        ("liquidation", [1, 0.5], {"step": 0.002, "episodes": 1}),
        ("battery", [0.2, 0.5], {"step": 0.02, "episodes": 600}),
        ("pendulum", [3.0, 0], {"step": 0.04, "episodes": 600}),
    ],
)
def test_each_policy_earns_the_value_claimed(name, start, settings, request):
    known = KNOWN.get(name) or getattr(problems, name)()
    best = solved(known) if name in KNOWN else request.getfixturevalue(name)
    mean, chance = earned(known.problem, best, start, **settings)
    claimed = best.value([start])[0]
    assert abs(mean - claimed) < 3 * chance + 0.015 * abs(claimed)


def test_evaluate_scores_a_rollout_of_any_policy():
    """Under a = −2x, the default lqr has V = −1.25(x² + 1/4)."""
    log = dw.rollout(KNOWN["lqr"].problem, lambda x: -2 * x, episodes=2000, duration=2, step=0.005)
    assert error(dw.evaluate(log, discount_rate=1).value([0, 0.8]), -1.25 * (np.array([0, 0.64]) + 0.25)) < 0.03


def test_a_careless_policy_earns_nothing_from_an_empty_battery():
    log = dw.rollout(problems.battery(volatility=1e-3).problem, lambda x: -1, start=[0.0, 2.0], episodes=1, duration=1)
    assert abs(log.rewards.sum()) < 1e-6


@pytest.mark.parametrize(("richardson", "order"), [(False, 1), (True, 2)])
def test_the_lookahead_bias_has_the_predicted_order(richardson, order):
    known = KNOWN["lqr"]
    x = states(known.problem)
    coarse, fine = (
        error(solved(known, lookahead=u, richardson=richardson).value(x), known.value(x)) for u in (0.04, 0.02)
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.15)


def test_the_flow_reaches_newtons_answer_in_many_more_sweeps():
    known, settings = KNOWN["lqr"], {"simulate": True, "lookahead": 0.01, "basis": dw.Polynomial(2)}
    newton, flow = solved(known, **settings), solved(known, method="flow", **settings)
    x = states(known.problem)
    assert error(flow.value(x), newton.value(x)) < 1e-4
    assert flow.diagnostics.sweeps > 100 * newton.diagnostics.sweeps
    with pytest.raises(dw.ConvergenceError, match=r"diverged.*shorter flow_step"):
        solved(known, method="flow", flow_step=3.0, **settings)


def test_units_only_rescale_the_answer():
    base = KNOWN["nonlinear 2"]
    model = base.problem
    scaled = dw.Diffusion(
        lambda x, a: model.drifts(x / 1e4, a * 50) * 1e4 / 3600,
        lambda x, a: model.volatilities(x / 1e4, a * 50) * 1e4 / 60,
        lambda x, a: model.rewards(x / 1e4, a * 50) * 1e-5 / 3600,
        state_range=model.state_range * 1e4,
        action_range=model.action_range / 50,
    )
    x = states(model)
    assert error(dw.solve(scaled, discount_rate=1 / 3600).value(x * 1e4) * 1e5, base.value(x)) < 1e-4


@pytest.mark.parametrize("name", ["lqr", "two actions", "merton", "nonlinear 4", "battery"])
def test_a_saved_solution_acts_without_its_model(name, request, tmp_path):
    problem = (KNOWN.get(name) or problems.battery()).problem
    best = solved(KNOWN[name]) if name in KNOWN else request.getfixturevalue(name)
    best.save(tmp_path / "best.dw")
    loaded, x = dw.load(tmp_path / "best.dw"), states(problem)
    x[:20, 0] = problem.state_range[0, 0]
    np.testing.assert_array_equal(loaded.value(x), best.value(x))
    assert np.quantile(np.abs(loaded.act(x) - best.act(x)), 0.99) < 0.01 * np.abs(best.act(x)).max()
    wrong = problem.action_range.mean(axis=0)[None] + 0.3 * np.ptp(problem.action_range, axis=0)
    assert error(loaded.advantage(x, wrong), best.advantage(x, wrong)) < 0.01
    loaded.report(tmp_path / "best.html")
    assert "Estimated relative error" in (tmp_path / "best.html").read_text(encoding="utf-8")


def simple(**changes):
    parts = {"drift": lambda x, a: a - x, "volatility": lambda x, a: 1, "reward": lambda x, a: -(x**2).sum(axis=1)}
    return dw.Diffusion(**parts | {"state_range": ([-1, -1], [1, 1]), "action_range": (-1, 1)} | changes)


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"drift": lambda x, a: a}, {}, r"drift must return shape \(\d+, 2\)"),
        ({"drift": lambda x, a: x.T}, {}, "drift must return shape"),
        ({"reward": lambda x, a: x}, {}, "reward must return shape"),
        ({"volatility": lambda x, a: np.sqrt(x)}, {}, r"volatility returned NaN or infinity at the state \[.*-0"),
        ({"state_range": (1, -1)}, {}, "low < high"),
        ({"action_range": (0, np.inf)}, {}, "finite"),
        ({"walls": [2]}, {}, "each of walls"),
        ({"terminal": lambda x: True}, {}, "nothing to control"),
        ({"terminal_value": lambda x: 0}, {}, "needs terminal"),
        ({"reward": 3}, {}, "reward must be a function"),
        ({}, {"temperature": -1}, "temperature must be"),
        ({}, {"lookahead": 0}, "lookahead must be"),
        ({}, {"method": "magic"}, "method must be"),
        ({"reward": lambda x, a: np.cos(9 * x[:, 0])}, {"basis": dw.Polynomial(2)}, r"did not converge.*larger basis"),
        ({"drift": lambda x, a: 2 * x, "state_range": (-1, 1)}, {}, r"did not converge.*may be infinite"),
    ],
)
def test_failures_are_named(changes, settings, message):
    with pytest.raises(ValueError, match=message):
        dw.solve(simple(**changes), discount_rate=1, **settings)
