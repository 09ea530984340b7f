from dataclasses import replace

import numpy as np
import pytest
from environments import Regulator, Spoiled, Timer
from gymnasium import Wrapper, spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import driftwise as dw
from driftwise.agents.actor_critic import drawn_action
from driftwise.agents.collector import Collector
from driftwise.agents.evaluator import Evaluator
from driftwise.agents.replay import Replay
from driftwise.agents.targets import Batch, Leg, plain, richardson
from driftwise.envs.checked import Checked
from driftwise.networks.dense import new_network

X = np.linspace(-1, 1, 21)


def errors(agent, env, beta):
    """The relative errors in the Riccati gain and in the value's curvature."""
    x, p = env.shift + env.zoom * X, env.riccati(beta)
    gain = np.polyfit(X, (agent.act(x)[:, 0] - env.centre) / env.gear, 1)[0]
    return abs(gain / -p - 1), abs(np.polyfit(X, agent.value(x) / env.unit, 2)[0] / -p - 1)


@pytest.mark.parametrize("target", ["plain", "richardson"])
@pytest.mark.parametrize("kind", [dw.CTSAC, dw.CTTD3])
def test_each_algorithm_recovers_the_riccati_solution(kind, target):
    agent = dw.train(lambda: Regulator(noise=0.1), discount_rate=1, algorithm=kind(target=target), steps=30_000)
    assert max(errors(agent, Regulator(), 1)) < 0.12
    # The advantage rate is −(u + Px)², less a constant.
    a = np.linspace(-0.6, 0.1, 9)
    assert np.polyfit(a, agent.advantage(0.5, a), 2)[0] == pytest.approx(-1, abs=0.35)


@pytest.mark.parametrize("algorithm", ["ct-sac", "ct-td3"])
def test_units_and_ranges_do_not_matter(algorithm):
    odd = {"unit": 3600.0, "centre": 10.0, "gear": 1.5, "shift": 1e9, "zoom": 1e-2}  # Actions lie in [7, 13].
    agent = dw.train(lambda: Regulator(noise=0.1, **odd), discount_rate=2 / 3600, algorithm=algorithm, steps=30_000)
    assert max(errors(agent, Regulator(**odd), 2)) < 0.12


@pytest.mark.parametrize("algorithm", ["ct-sac", "ct-td3"])
def test_a_plant_that_runs_away_under_random_actions_is_still_learned(algorithm):
    class Unstable(Regulator):
        duration = 12

    agent = dw.train(lambda: Unstable(a=0.45, noise=0.1), discount_rate=1, algorithm=algorithm, steps=40_000)
    assert max(errors(agent, Unstable(a=0.45), 1)) < 0.2


@pytest.mark.parametrize("steps", [(0.02,), (0.001, 0.4), (1e-4,)])
def test_a_reward_rate_of_one_is_worth_the_horizon_although_time_runs_out(steps):
    agent = dw.train(lambda: Timer(steps=steps), discount_rate=0.5, steps=3000)
    np.testing.assert_allclose(agent.value([0, 0.02]), 2, rtol=1e-3)


@pytest.mark.parametrize("target", ["plain", "richardson"])
def test_termination_does_not_bootstrap(target):
    agent = dw.train(lambda: Timer(terminates=True), discount_rate=2, algorithm=dw.CTTD3(target=target), steps=10_000)
    t = np.array([0, 0.3, 0.6, 0.85])
    np.testing.assert_allclose(agent.value(t), -np.expm1(-2 * (1 - t)) / 2, atol=0.03)


@pytest.mark.parametrize(("target", "order"), [(plain, 1), (richardson, 2)])
@pytest.mark.parametrize("middle", [0.5, 0.2])
def test_targets_converge_at_their_order(target, order, middle):
    def leg(u):  # From x = 1, along dx = −x dt, with reward rate x, β = 1 and h = 1.
        return Leg(u, -np.expm1(-2 * u) / 2, np.exp(-u), np.exp(-u)[:, None])

    u = np.array([0.02, 0.01])
    goal, _ = target(Batch(np.ones((2, 1)), None, leg(middle * u), leg(u)), lambda x: x[:, 0] ** 2)
    error = np.abs(goal - (1 + (1 - 2 - 1)))  # V + r + drift·V′ − βV
    assert np.log2(error[0] / error[1]) == pytest.approx(order, abs=0.05)


@pytest.mark.parametrize("target", [plain, richardson])
def test_a_weight_is_one_over_the_variance_that_brownian_motion_gives(target):
    n, rng = 100_000, np.random.default_rng(0)
    first = rng.normal(0, 0.3**0.5, (n, 1))
    legs = [Leg(np.full(n, u), 0, 1, x) for u, x in ((0.3, first), (1.7, first + rng.normal(0, 1.4**0.5, (n, 1))))]
    goal, weight = target(Batch(np.zeros((n, 1)), None, *legs), lambda x: x[:, 0])
    assert goal.var() * weight[0] == pytest.approx(1, abs=0.02)


def test_the_policys_density_adds_up_to_one():
    actor = new_network((1, 8, 2), np.random.default_rng(0))
    action, log_density = drawn_action(actor, np.ones((4001, 1)), np.linspace(-7, 7, 4001)[:, None])
    assert np.trapezoid(np.exp(log_density), action[:, 0]) == pytest.approx(1, abs=1e-4)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(0, 2), st.integers(3, 50), st.booleans(), st.integers(0, 99))
def test_no_transition_spans_a_reset_or_the_write_position(hold, capacity, terminates, seed):
    rng, replay = np.random.default_rng(seed), Replay(capacity, 1, 1, middles=True)
    envs = [Checked(Timer(terminates)) for _ in range(3)]
    collector = Collector(envs, dw.CTSAC(target="richardson"), 1.0, rng)
    for _ in range(40):
        replay.add(collector.round(np.zeros((3, 1)), np.zeros(1), hold, lambda: True))
    rows = replay.sample((500,), rng)
    for segment in (rows.middle, rows.end):  # The state is a clock, which a reset would set back.
        np.testing.assert_allclose(segment.states[:, 0] - rows.states[:, 0], segment.duration, atol=1e-6)
        np.testing.assert_allclose(segment.amount, -np.expm1(-segment.duration), atol=1e-6)
        np.testing.assert_array_equal(segment.alive == 0, terminates & (segment.states[:, 0] > 1 - 1e-7))


def test_episodes_that_terminate_get_a_second_critic_also_after_resuming(tmp_path):
    assert len(dw.train(Timer, discount_rate=1, steps=500).critics) == 1
    for steps in (500, 600):
        assert len(dw.train(lambda: Timer(True), discount_rate=1, steps=steps, directory=tmp_path).critics) == 2


def test_one_seed_fixes_everything():
    one, again, other = (dw.train(Regulator, discount_rate=1, steps=4000, seed=seed) for seed in (5, 5, 6))
    np.testing.assert_array_equal(one.act(X), again.act(X))
    np.testing.assert_array_equal(one.value(X), again.value(X))
    assert not np.array_equal(one.act(X), other.act(X))
    assert 4000 <= one.steps < 4100


def test_a_researchers_target_is_used():
    def ten(batch, value):
        return 10 + 0 * batch.middle.reward, 1 + 0 * batch.middle.reward

    settings = dw.CTTD3.paper(target=ten, warm_up=100, hidden=(16,), batch=32, learning_rate=0.02)
    agent = dw.train(Timer, discount_rate=1, algorithm=settings, steps=2500)
    # Without normalisation, the unit of value is the reference step, for which the discount is 0.98.
    np.testing.assert_allclose(agent.value(abs(X)), -10 * np.log(0.98), rtol=0.05)
    with pytest.raises(ValueError, match="two arrays"):
        dw.train(Regulator, discount_rate=1, algorithm=dw.CTSAC(target=lambda batch, value: 0.0), steps=3000)


def test_an_agent_that_gets_worse_is_not_the_one_returned():
    class Treacherous(Wrapper):
        """The copies for exploring, which are made first, later pay for large actions."""

        made = 0

        def __init__(self):
            super().__init__(Regulator())
            self.turns, self.steps, Treacherous.made = Treacherous.made < 8, 0, Treacherous.made + 1

        def step(self, action):
            x, reward, *rest, info = self.env.step(action)
            self.steps += 1
            return x, reward + 20 * info["dt"] * action.item() * (self.turns and self.steps > 1000), *rest, info

    agent = dw.train(Treacherous, discount_rate=1, steps=16_000)
    totals = [entry["total"] for entry in agent.history]
    assert totals[-1] < 5 * max(totals) and agent.diagnostics.kept_steps < 10_000 and agent.steps >= 16_000
    assert agent.score(Regulator).total.mean() > 2 * max(totals)


@pytest.mark.parametrize(
    ("total", "discounted", "kept"), [(98, 50, True), (90, 50, False), (90, 51, False), (90, 55, True)]
)
def test_a_fall_in_the_total_is_excused_if_it_is_small_or_the_discounted_total_rose(total, discounted, kept):
    agent, evaluator = dw.train(Timer, discount_rate=1, steps=1), Evaluator([], 0)
    for scores in ({"total": 100, "discounted": 50}, {"total": total, "discounted": discounted}):
        evaluator._scores = lambda *_, scores=scores: scores | {"episode_steps": 1}
        evaluator.evaluate(replace(agent), 1)
    assert evaluator.history[-1]["kept"] == kept


def test_the_reference_step_doubles_on_a_fine_clock_up_to_a_fiftieth_of_the_horizon():
    def reference_step(step):
        agent = dw.train(lambda: Regulator(noise=0, steps=(step, step)), discount_rate=1, steps=2000)
        return agent.diagnostics.reference_step

    assert [reference_step(step) for step in (1e-5, 1e-3, 0.1)] == pytest.approx([64e-5, 16e-3, 0.1])


def test_a_horizon_far_shorter_than_a_step_earns_a_warning():
    def warned(discount_rate):
        agent = dw.train(lambda: Timer(steps=(0.1,)), discount_rate=discount_rate, steps=50)
        return "hardly looks ahead" in repr(agent)

    assert warned(40) and not warned(20)


def test_a_fixed_clock_other_spaces_and_a_problem_all_train():
    class Named(Wrapper):
        dt = 0.25
        observation_space = spaces.Dict(x=spaces.Box(-9, 9, (1,)), mode=spaces.Discrete(2))

        def reset(self, **options):
            return {"x": self.env.reset(**options)[0], "mode": 1}, {}

        def step(self, action):
            x, *rest, _ = self.env.step(action)
            return {"x": x, "mode": 0}, *rest, {}

    with pytest.warns(dw.DriftwiseWarning, match="Nothing was learned"):
        agent = dw.train(lambda: Named(Regulator()), discount_rate=1, steps=50)
    assert agent.diagnostics.reference_step == 0.25 and agent.act([1, 0, 0.3]).shape == (1, 1)
    assert dw.train(dw.problems.lqr().problem, discount_rate=1, steps=50).act(X).shape == (21, 1)


def put(place, value):
    return lambda: Spoiled(Regulator(), lambda result: result.__setitem__(place, value))


def with_spaces(**changes):
    def make():
        env = Regulator()
        vars(env).update(changes)
        return env

    return make


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (put(0, np.array([np.nan])), r"step 7 .* nan in entry 0 of the observation"),
        (put(0, np.zeros(2)), "gave 2 observations"),
        (put(1, np.float32("nan")), r"step 7 .* reward .*nan"),
        (put(1, np.inf), r"step 7 .* reward inf"),
        (put(4, {}), r'step 7 .* Put the duration in info\["dt"\]'),
        (put(4, {"dt": 0.0}), r"step 7 .* must be a positive"),
        (put(4, {"dt": -1}), "must be a positive"),
        (put(4, {"dt": np.nan}), "must be a positive"),
        (lambda: Spoiled(Regulator(), list.pop), "step must return"),
        (with_spaces(action_space=spaces.Discrete(3)), "must be a Box"),
        (with_spaces(action_space=spaces.Box(-np.inf, 1, (1,))), "finite limits"),
        (with_spaces(observation_space=spaces.Sequence(spaces.Discrete(2))), "fixed size"),
        (with_spaces(observation_space=spaces.Box(0, 1, (84, 84, 3))), "Reduce images"),
        (Regulator(), r"lambda: MyEnv\(\)"),
        (lambda env=Regulator(): env, "gave one twice"),  # noqa: B008
        ("cheetah", "driftwise itself has .*cheetah-run"),
    ],
)
def test_a_faulty_environment_gets_an_error_that_says_what_to_do(env, message):
    with pytest.raises(ValueError, match=message):
        dw.train(env, discount_rate=1, steps=500)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dw.train(Regulator, discount_rate=0), "discount_rate must be positive"),
        (lambda: dw.train(Regulator, discount_rate=1, algorithm="ppo"), "algorithm must be"),
        (lambda: dw.train(Regulator, discount_rate=1, steps=0), "steps must be"),
        (lambda: dw.train(Regulator, discount_rate=1, seconds=-1), "seconds must be"),
        (lambda: dw.CTSAC(batch=0), "batch must be"),
        (lambda: dw.CTSAC(hidden=64), "hidden must list"),
        (lambda: dw.CTTD3(target_rate=2), "target_rate must be at most"),
        (lambda: dw.CTTD3(smoothing=-1), "smoothing must be"),
        (lambda: dw.CTSAC(temperature=0), "temperature must be"),
        (lambda: dw.CTTD3(target="fancy"), "target must be"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
