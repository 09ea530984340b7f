import datetime

import gymnasium
import numpy as np
import polars as pl
import pytest
from dm_control import suite
from environments import Regulator, Timer
from gymnasium.utils.env_checker import check_env

import driftwise as dw
from driftwise.envs import TASKS, Locomotion, Market, ProblemEnv, UnevenClock

# The checker advises bounded observations and symmetric actions, which physics and prices do not have.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:gymnasium")


@pytest.mark.parametrize("name", [name for name in gymnasium.registry if name.startswith("driftwise/")])
def test_registered_environments_pass_the_checker(name):
    check_env(gymnasium.make(name).unwrapped, skip_render_check=True)


@pytest.mark.parametrize("task", TASKS)
def test_direct_stepping_matches_dm_control(task):
    ours, theirs, rng = Locomotion(task), suite.load(*task.split("-")), np.random.default_rng(0)
    theirs.physics.model.opt.timestep = TASKS[task].physics_step
    rates = []
    for episode in range(6):
        ours.reset(seed=episode)
        theirs.reset()
        state = ours.physics.get_state()
        if episode % 2:  # Upright and moving, where the rewards are large.
            pose = ours.physics.model.qpos0
            state[: len(pose)], state[len(pose) + (task == "walker-run")] = pose, 2.0 * episode - 1.5
        for physics in (ours.physics, theirs.physics):
            with physics.reset_context():
                physics.set_state(state)
        for _ in range(60):
            action = rng.uniform(ours.action_space.low, ours.action_space.high)
            observation, reward, _, _, info = ours.step(action)
            theirs._n_sub_steps = round(info["dt"] / TASKS[task].physics_step)
            expected = theirs.step(action)
            np.testing.assert_allclose(observation, np.hstack(list(expected.observation.values())), atol=1e-9)
            assert reward / info["dt"] == pytest.approx(expected.reward, abs=1e-12)
            rates.append(expected.reward)
    assert max(rates) > 0.5


@pytest.mark.parametrize(
    ("task", "shortest", "longest", "even", "chances", "duration", "limit"),
    [
        ("cheetah-run", 0.002, 0.03, 0.01, (0.891, 0.099), 10, 2000),
        ("walker-run", 0.005, 0.075, 0.025, (0.891, 0.099), 25, 2000),
        ("quadruped-run", 0.005, 0.05, 0.02, (0.891, 0.099), 20, 2000),
        ("humanoid-walk", 0.01, 0.04, 0.025, (0.4, 0.4), 25, 1000),
    ],
)
def test_the_clocks_are_the_published_ones(task, shortest, longest, even, chances, duration, limit):
    def steps(name, episodes):
        log = dw.rollout(name, lambda x: 0.0, episodes=episodes)
        return [np.diff(log.times[log.episodes == episode]) for episode in range(episodes)]

    episodes = steps(task, 3)
    dt = np.concatenate(episodes)
    assert (dt.min(), dt.max()) == pytest.approx((shortest, longest))
    assert (np.isclose(dt, shortest).mean(), np.isclose(dt, longest).mean()) == pytest.approx(chances, abs=0.03)
    for one in episodes:
        assert len(one) <= limit and one[:-1].sum() < duration
        assert len(one) == limit or one.sum() > duration - 1e-9
    np.testing.assert_allclose(steps(f"{task}-even", 1)[0], np.full(1000, even))


def test_an_uneven_clock_is_the_fixed_one_with_actions_repeated():
    uneven, fixed = UnevenClock(gymnasium.make("Pendulum-v1"), {1: 3, 7: 1}), gymnasium.make("Pendulum-v1")
    np.testing.assert_array_equal(uneven.reset(seed=3)[0], fixed.reset(seed=3)[0])
    counts, over = [], False
    while not over:
        action = uneven.action_space.sample()
        observation, reward, _, over, info = uneven.step(action)
        counts.append(round(info["dt"] / 0.05))
        singles = [fixed.step(action) for _ in range(counts[-1])]
        np.testing.assert_array_equal(observation, singles[-1][0])
        assert reward == pytest.approx(sum(single[1] for single in singles))
    assert sum(counts) == 200 and set(counts[:-1]) == {1, 7}
    check_env(UnevenClock(gymnasium.make("Pendulum-v1").unwrapped), skip_render_check=True)


def test_an_uneven_clock_needs_a_step_and_sound_chances():
    with pytest.raises(ValueError, match="give UnevenClock dt"):
        UnevenClock(Timer())
    with pytest.raises(ValueError, match="each count in repeats"):
        UnevenClock(Timer(), {0.5: 1}, dt=1)


def test_a_problem_as_an_environment_earns_its_known_value():
    known = dw.problems.lqr(-0.5, noise=0.3)
    log = dw.rollout(UnevenClock(ProblemEnv(known.problem, dt=0.02, duration=6), {1: 1, 3: 1}), known.act, episodes=40)
    x = np.array([[0.0], [0.5]])
    np.testing.assert_allclose(dw.evaluate(log, discount_rate=1).value(x), known.value(x), rtol=0.15)


def test_a_problem_keeps_its_walls_and_its_end():
    seller = dw.Simulator(
        lambda x, a, dt, rng: x - dt * np.column_stack([a[:, 0], np.ones(len(x))]),
        lambda x, a: a[:, 0],
        state_range=([0, 0], [1, 5]),
        action_range=(0, 20),
        walls=[0],
        terminal=lambda x: x[:, 1] <= 0,
        terminal_value=lambda x: 100.0,
    )
    log = dw.rollout(ProblemEnv(seller, dt=0.1), lambda x: 20.0, episodes=1)
    assert log.terminal[-1] and log.rewards.sum() == pytest.approx(100 + log.states[0, 0], abs=1e-3)


def test_a_rollout_records_amounts_and_true_ends():
    log = dw.rollout(lambda: Timer(terminates=True), lambda x: 5.0, episodes=3)
    assert log.reward_kind == "amount" and log.terminal.sum() == 3 and log.rewards.sum() == pytest.approx(3)
    assert log.actions.max() == 1
    assert dw.rollout(Timer(), lambda x: 0.0, episodes=3).terminal is None
    assert 0.5 <= dw.rollout(Regulator(), lambda x: -x, duration=0.5).times.max() < 0.57


def prices(pull, rows=30_000, seed=0):
    rng = np.random.default_rng(seed)
    minutes, price = rng.integers(1, 12, rows), np.zeros(rows)
    for k, shock in enumerate(rng.normal(0, 0.1 * np.sqrt(minutes))):
        price[k] = price[k - 1] * np.exp(-pull * minutes[k]) + shock
    return pl.DataFrame({"Date": np.datetime64("2024-01-01", "ms") + np.cumsum(minutes) * 60_000, "Price": 100 + price})


def market(table, **settings):
    return Market(table, time="Date", time_unit="minute", price="Price", **{"split": "2024-04-01"} | settings)


def test_trading_pays_profit_less_costs_within_the_limits():
    table = {"t": [0, 1, 2, 2, 5, 6], "a": [1, 1, 99, 10, 12, 11], "b": [1, 1, 99, -4, -5, -3]}
    env = Market(table, time="t", price=["a", "b"], split=2, cost=0.01, limits=([0, -2], [3, 2])).testing()
    env.reset()
    observation, reward, _, over, info = env.step(np.array([9.0, -1.0]))
    assert (reward, info["dt"], over) == (pytest.approx(3 * 2 + 1 - 0.01 * (30 + 4)), 3, False)
    assert observation[-2:].tolist() == [3, -1]
    _, reward, terminated, over, _ = env.step(np.array([-1.0, -1.0]))
    assert (reward, terminated, over) == (pytest.approx(-2 - 0.01 * 36), False, True)


def test_trading_sees_nothing_of_later_prices():
    table = prices(0.01)
    split = datetime.datetime(2024, 4, 1)
    altered = table.with_columns(Price=pl.when(pl.col("Date") >= split).then(7.0).otherwise("Price"))
    one, other = market(table), market(altered, split=split.date())
    assert one.first_test == other.first_test == (table["Date"] < split).sum()
    logs = [dw.rollout(each.training(10**6), lambda x: x[:, 0], episodes=1) for each in (one, other)]
    assert len(logs[0]) == one.first_test
    np.testing.assert_array_equal(logs[0].states, logs[1].states)
    np.testing.assert_array_equal(logs[0].rewards, logs[1].rewards)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"split": "2030-01-01"}, "two rows on each side"), ({"split": "soon"}, "a date"), ({"limits": 3}, "low, high")],
)
def test_a_market_refuses_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        market(prices(0, 100), **{"split": "2024-01-01T02:00"} | settings)


def test_an_agent_earns_on_mean_reversion_and_nothing_on_a_random_walk():
    def t_statistic(pull):
        prepared = market(prices(pull), cost=1e-4)
        agent = dw.train(prepared.training, discount_rate="1/hour", steps=10_000)
        rewards = dw.rollout(prepared.testing, agent, episodes=1).rewards
        return rewards.mean() / rewards.std() * np.sqrt(len(rewards))

    assert t_statistic(0.03) > 10
    assert t_statistic(0.0) < 2.5
