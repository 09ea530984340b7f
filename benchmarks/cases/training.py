from functools import cache

import gymnasium
import numpy as np

import driftwise as dw
from cases.evaluating import bare_figure, saving

ENV = "Pendulum-v1"


@cache
def agent():
    return dw.train(ENV, discount_rate=0.4, steps=4000)


def stepped(steps):
    env, action = gymnasium.make(ENV), np.zeros(1, np.float32)
    for step in range(steps):
        env.step(action) if step % 200 else env.reset()


def train(steps, _):
    return lambda: dw.train(ENV, discount_rate=0.4, steps=steps), lambda: stepped(steps)


def asked(name):
    def prepare(count, _):
        x = np.random.default_rng(0).uniform(-1, 1, (count, 3))

        def bare():
            y = x.astype(np.float32)
            for weights, biases in agent().actor:
                y = np.maximum(y @ weights + biases, 0)

        return lambda: getattr(agent(), name)(x), bare

    return prepare


def playing(call):
    return lambda episodes, _: (lambda: call(episodes), lambda: stepped(200 * episodes))


def report(_, folder):
    return lambda: agent().report(folder / "agent.html"), lambda: bare_figure(3)


STEPS, NETWORK = "the environment's steps", "a bare NumPy network"
CASES = [
    ("train, by steps", (3000, 30_000), STEPS, train),
    ("act of an agent", (1, 1_000_000), NETWORK, asked("act")),
    ("value of an agent", (1, 100_000), f"{NETWORK}, for 1 of 32 draws", asked("value")),
    ("score, by episodes", (2, 20), STEPS, playing(lambda count: agent().score(ENV, episodes=count))),
    ("rollout of an agent", (2, 20), STEPS, playing(lambda count: dw.rollout(ENV, agent(), episodes=count))),
    ("report of an agent", (0,), "a bare figure", report),
    ("save and load an agent", (0,), "NumPy's savez and load", lambda _, folder: saving(agent(), folder)),
]
