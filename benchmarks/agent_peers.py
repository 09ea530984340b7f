"""Seconds until cheetah-run scores 700: driftwise against the SAC of Stable-Baselines3 and of SBX, at their defaults.

The peers use driftwise's fast environment, are paid the reward rate that the score adds up, and are not charged for
imports or evaluations. Each is stopped once it has had ten times the mean of driftwise's seconds.
"""

import importlib
import json
import sys
import time

import gymnasium
import numpy as np
from agent_runs import in_process, trained

from driftwise.envs import Locomotion
from driftwise.envs.checked import Checked
from driftwise.envs.episodes import Score, play

GOAL = 700


class Rates(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward / info["dt"], terminated, truncated, info


def peer(library, seconds):
    tests, sac = [Checked(Locomotion("cheetah-run")) for _ in range(4)], importlib.import_module(library).SAC
    start, curve = time.monotonic(), []
    model = sac("MlpPolicy", Rates(Locomotion("cheetah-run")), seed=0)
    while not curve or (curve[-1][0] < seconds and curve[-1][1] < GOAL):
        while time.monotonic() - start < seconds * (len(curve) + 1) / 10:
            model.learn(200, reset_num_timesteps=False)
        paused = time.monotonic()
        episodes = play(tests, lambda x: model.predict(x, deterministic=True)[0], range(4), 1.0, 2000)
        score = Score.of(episodes).rate_sum.mean()
        curve.append((paused - start, score, model.num_timesteps))
        start += time.monotonic() - paused
    return curve


def main():
    from timing import header, row

    header("Agent", "Seconds", "Steps", "Score")
    firsts = []
    for seed in range(3):
        history = trained("cheetah-run", "CT-SAC", seconds=30, seed=seed)["history"]
        firsts.append(next((entry for entry in history if entry["rate_sum"] >= GOAL), history[-1]))
        row(f"driftwise, seed {seed}", firsts[-1]["seconds"], f"{firsts[-1]['steps']:,}", firsts[-1]["rate_sum"])
    for library in ("stable_baselines3", "sbx"):
        curve = in_process(__file__, library, 10 * np.mean([first["seconds"] for first in firsts]))
        row(f"{library}, best score", curve[-1][0], f"{curve[-1][2]:,}", max(score for _, score, _ in curve))


if __name__ == "__main__":
    print(json.dumps(peer(*json.loads(sys.argv[1])))) if sys.argv[1:] else main()
