"""One training run in a process of its own, so that its time includes imports and compilation."""

import json
import subprocess
import sys

import driftwise as dw

DISCOUNT_RATES = {"cheetah-run": 2, "walker-run": 1, "quadruped-run": 1, "humanoid-walk": 1}


def stepwise(batch, value):
    """The target of ordinary SAC, which has one discount for every transition, however long it took."""
    return batch.end.reward + batch.end.discount.mean() * value(batch.end.states), 1 + 0 * batch.end.reward


ALGORITHMS = {
    "CT-SAC": lambda: dw.CTSAC(),
    "CT-TD3": lambda: dw.CTTD3(),
    "CT-SAC, Richardson": lambda: dw.CTSAC(target="richardson"),
    "CT-TD3, Richardson": lambda: dw.CTTD3(target="richardson"),
    "CT-SAC, no holding": lambda: dw.CTSAC(hold=0, updates=0.25),
    "SAC, our recipe": lambda: dw.CTSAC(target=stepwise),
    "SAC, our recipe, no holding": lambda: dw.CTSAC(target=stepwise, hold=0, updates=0.25),
    "CT-SAC, paper's settings": lambda: dw.CTSAC.paper(),
}


def in_process(script, *arguments):
    """What `script` prints last, as JSON, when it is given these arguments."""
    done = subprocess.run([sys.executable, script, json.dumps(arguments)], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def trained(task, algorithm, **budget):
    return in_process(__file__, task, algorithm, budget)


def _run(task, algorithm, budget):
    settings, beta = ALGORITHMS[algorithm](), DISCOUNT_RATES[task]
    agent = dw.train(task, discount_rate=beta, algorithm=settings, **budget)
    uneven, even = (agent.score(name, episodes=20).means() for name in (task, f"{task}-even"))
    return {
        "score": uneven["rate_sum"],
        "integral": uneven["total"],
        "even": even["rate_sum"],
        "seconds": agent.diagnostics.seconds,
        "kept_steps": agent.diagnostics.kept_steps,
        "history": agent.history,
    }


if __name__ == "__main__":
    print(json.dumps(_run(*json.loads(sys.argv[1]))))
