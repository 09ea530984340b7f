"""Families of logs as people really have them, drawn at random, each with a value that is known in closed form.

A family is a function of a generator and a rough number of rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import driftwise as dw


class Case(NamedTuple):
    data: dw.Trajectories
    beta: float
    #: Some states that the log visits often, and their true values.
    x: np.ndarray
    value: np.ndarray


def spread(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def generator(rng, size):
    """The rates of a jump chain that can go from any state to any other."""
    rates = rng.uniform(0.2, 1, (size, size)) * (rng.random((size, size)) < 0.5) + np.roll(np.eye(size), 1, 1) / 2
    np.fill_diagonal(rates, 0)
    return rates / rates.sum(axis=1, keepdims=True) * spread(rng, 0.3, 3, (size, 1))


def chain_value(rates, beta, reward, deaths=0.0):
    return np.linalg.solve(np.diag(beta + deaths + rates.sum(axis=1)) - rates, reward)


def one_path(rng, rates, rows):
    """The times and states of a chain's jumps."""
    targets = [rng.choice(len(rates), rows, p=row / row.sum()).tolist() for row in rates]
    states, now = [], 0
    for k in range(rows):
        states.append(now)
        now = targets[now][k]
    states = np.array(states)
    return np.append(0, np.cumsum(rng.exponential(1 / rates.sum(axis=1)[states]))[:-1]), states


def lives(rng, rates, deaths, ends):
    """Each person's jumps until their end, as (person, time, state), sorted. Death is the last state."""
    size, people = len(rates), np.arange(len(ends))
    shares = np.cumsum(np.column_stack([rates, deaths]), axis=1)
    times, states, rows = np.zeros(len(ends)), rng.integers(0, size, len(ends)), []
    while len(people):
        rows.append((people, times, states))
        people, times, states = (column[states < size] for column in rows[-1])
        times = times + rng.exponential(1 / shares[states, -1])
        states = np.sum(rng.random((len(people), 1)) * shares[states, -1:] > shares[states], axis=1)
        people, times, states = (column[times < ends[people]] for column in (people, times, states))
    return by_person(*map(np.concatenate, zip(*rows, strict=True)))


def by_person(people, times, *others):
    order = np.lexsort((times, people))
    return tuple(column[order] for column in (people, times, *others))


def follow_ups(rng, people, usual):
    """Staggered entry, dropping out, or the same time for all."""
    ends = rng.uniform(0.3, 1.7, people), rng.exponential(1, people), np.full(people, rng.uniform(0.9, 1.1))
    return usual * ends[rng.integers(3)]


def clock(rng, rows, step):
    steps = np.ones(rows), rng.exponential(1, rows), rng.uniform(0.5, 1.5, rows)
    return np.cumsum(step * steps[rng.integers(3)])


def ornstein_uhlenbeck(rng, times, pull):
    """With variance 1."""
    kept, x = np.exp(-pull * np.diff(times, prepend=-np.inf)), 0.0
    shocks = np.sqrt(1 - kept**2) * rng.normal(size=len(times))
    if np.ptp(kept[1:]) < 1e-9:
        return lfilter([1], [1, -kept[1]], shocks)
    return np.array([x := a * x + shock for a, shock in zip(kept.tolist(), shocks.tolist(), strict=True)])


def chain_case(rng, rows, observe):
    size, beta = rng.integers(2, 8), spread(rng, 0.05, 1)
    rates, reward = generator(rng, size), rng.uniform(0.2, 2, size)
    times, states = observe(rates)
    return Case(dw.Trajectories(times, states, reward[states]), beta, np.arange(size), chain_value(rates, beta, reward))


def events(rng, rows):
    """A jump chain, logged when it jumps."""
    return chain_case(rng, rows, lambda rates: one_path(rng, rates, rows))


def heartbeats(rng, rows):
    """The same, with rows on a timer mixed in."""

    def observe(rates):
        beats = spread(rng, 0.3, 10)
        jumps, states = one_path(rng, rates, int(rows / (1 + beats)))
        times = np.union1d(jumps, np.linspace(0, jumps[-1], int(len(jumps) * beats)))
        return times, states[jumps.searchsorted(times, "right") - 1]

    return chain_case(rng, rows, observe)


def snapshots(rng, rows):
    """A jump chain, seen on a clock of its own."""

    def observe(rates):
        jumps, states = one_path(rng, rates, int(rows * spread(rng, 0.03, 0.15)))
        times = clock(rng, rows, jumps[-1] / rows)
        times = times[times < jumps[-1]]
        return times, states[jumps.searchsorted(times, "right") - 1]

    return chain_case(rng, rows, observe)


def rounded_events(rng, rows):
    """Jumps whose times are rounded, so that many tie."""

    def observe(rates):
        times, states = one_path(rng, rates, rows)
        day = spread(rng, 0.02, 0.1)
        return np.floor(times / day) * day, states

    return chain_case(rng, rows, observe)


def diffusion_case(rng, times, x, pull, **settings):
    beta, (a, b), at = spread(rng, 0.2, 2), rng.uniform(0.2, 1, 2), np.array([-1.0, 0.0, 1.2])
    value = 1 / beta + a * at / (beta + pull) + b * (1 / beta + (at**2 - 1) / (beta + 2 * pull))
    return Case(dw.Trajectories(times, x, 1 + a * x + b * x**2, **settings), beta, at, value)


def diffusions(rng, rows):
    """A diffusion on an even or independent clock, in one episode or many."""
    times, pull = clock(rng, rows, spread(rng, 0.02, 0.1)), spread(rng, 0.5, 2)
    episodes = np.arange(rows) // rng.choice([rows, 40])
    return diffusion_case(rng, times, ornstein_uhlenbeck(rng, times, pull), pull, episodes=episodes)


def rounded_diffusions(rng, rows):
    """Several rows to a day, dated by the day."""
    step, pull = spread(rng, 0.01, 0.03), spread(rng, 0.5, 2)
    times, day = clock(rng, rows, step), step * rng.uniform(1, 3)
    return diffusion_case(rng, np.floor(times / day) * day, ornstein_uhlenbeck(rng, times, pull), pull)


def triggered_diffusions(rng, rows):
    """A diffusion whose state sets the time to the next row."""
    pull, step, tilt = spread(rng, 0.5, 2), spread(rng, 0.02, 0.06), rng.uniform(-1, 1)
    x, steps, now = np.empty(rows), np.empty(rows), 0.0
    for k, (wait, shock) in enumerate(zip(rng.exponential(step, rows).tolist(), rng.normal(size=rows), strict=True)):
        x[k], steps[k] = now, wait * 2.0 ** (tilt * max(min(now, 2), -2))
        kept = 2.718281828459045 ** (-pull * steps[k])
        now = kept * now + (1 - kept**2) ** 0.5 * shock
    return diffusion_case(rng, np.cumsum(steps) - steps, x, pull)


def deadbands(rng, rows):
    """A diffusion that is reported whenever it has moved by some amount. Between reports it is a fine random walk."""
    pull, band, fine = spread(rng, 0.5, 2), rng.uniform(0.15, 0.3), 8
    levels = np.arange(-int(4.5 / band) * fine, int(4.5 / band) * fine + 1) * band / fine
    up, down = (pull * (fine / band) ** 2 * np.exp(sign * levels * band / fine / 2) for sign in (-1, 1))
    rates = np.diag(up[:-1], 1) + np.diag(down[1:], -1)
    beta, reward = spread(rng, 0.2, 2), 2 + levels / 2 + levels**2 / 4
    # From a reported level, the chance of the next one up, and the mean wait for either neighbour.
    reported = np.arange(0, len(levels), fine)
    rising, waits = np.zeros((2, len(reported)))
    for i, at in enumerate(reported):
        inner = slice(max(at - fine + 1, 0), at + fine)
        leaving = np.linalg.inv(np.diag(rates[inner].sum(axis=1)) - rates[inner, inner])[at - inner.start]
        rising[i], waits[i] = leaving @ rates[inner, inner.stop :].sum(axis=1), leaving.sum()
    now = len(reported) // 2
    path = np.array([now := now + (1 if draw < rising[now] else -1) for draw in rng.random(rows).tolist()])
    steps = waits[path] * rng.gamma(1.5, 1 / 1.5, rows)  # The first two moments of a Brownian exit time.
    at = reported[len(reported) // 2 + np.array([-4, 0, 3])]
    data = dw.Trajectories(np.cumsum(steps) - steps, levels[reported[path]], reward[reported[path]])
    return Case(data, beta, levels[at], chain_value(rates, beta, reward)[at])


def regimes(rng, rows):
    """A diffusion beside a jump chain, on a clock of their own or with a row at each jump as well."""
    rates, beta, pull = generator(rng, 3), spread(rng, 0.2, 1), spread(rng, 0.5, 2)
    jumps, states = one_path(rng, rates, int(rows * spread(rng, 0.03, 0.1)))
    times, reward = clock(rng, rows, jumps[-1] / rows), rng.uniform(1, 4, 3)
    times = np.union1d(times[times < jumps[-1]], jumps[: rng.choice([0, len(jumps)])])
    regime, x = states[jumps.searchsorted(times, "right") - 1], ornstein_uhlenbeck(rng, times, pull)
    at = np.column_stack([np.arange(3), [-1, 0.5, 1]])
    value = chain_value(rates, beta, reward) + at[:, 1] / (beta + pull)
    return Case(dw.Trajectories(times, np.column_stack([regime, x]), reward[regime] + x), beta, at, value)


def cohort(rng, rows, known):
    """People seen at visits, whose deaths are dated exactly. Survivors' recordings stop between visits."""
    beta, deaths = spread(rng, 0.03, 0.2), np.sort(spread(rng, 0.03, 0.4, 3))
    rates = np.diag(rng.uniform(0.05, 0.3, 2), 1) + np.diag(rng.uniform(0, 0.1, 2), -1)
    ends = follow_ups(rng, rows // 4, rng.uniform(4, 8))
    if np.ptp(ends) == 0 and not known:
        ends = ends + rng.uniform(-0.5, 0.5, len(ends))  # Rows alone cannot show where in a year all follow-up stops.
    people, times, states = lives(rng, rates, deaths, ends)
    last = np.append(people[1:] != people[:-1], True)
    stops = np.where(states[last] == 3, times[last], ends)
    due = np.cumsum(rng.uniform(-1, 1, (len(ends), 60)) * rng.choice([0, 0.3]) + 1, axis=1)
    due = np.column_stack([0 * ends, due])
    who, visit = np.nonzero(due < stops[:, None])
    seen = states[(people * 1e3 + times).searchsorted(who * 1e3 + due[who, visit], "right") - 1]
    dead = states == 3
    who, when, seen = by_person(
        *map(np.append, (who, due[who, visit], seen), (people[dead], times[dead], states[dead]))
    )
    data = dw.Trajectories(
        when, seen, np.ones(len(who)), episodes=who, terminal=seen == 3, ends=ends[who] if known else None
    )
    return Case(data, beta, np.arange(3), chain_value(rates, beta, np.ones(3), deaths))


def cohorts(rng, rows):
    return cohort(rng, rows, known=False)


def cohorts_with_ends(rng, rows):
    return cohort(rng, rows, known=True)


def survival_tables(rng, rows):
    """One row a person, with a risk that is exponential in their state."""
    x, beta, risk = rng.uniform(-1, 1, rows // 2), spread(rng, 0.03, 0.2), (spread(rng, 0.1, 0.4), rng.uniform(0, 1))
    deaths, ends = rng.exponential(1 / (risk[0] * np.exp(risk[1] * x))), follow_ups(rng, len(x), rng.uniform(2, 8))
    data = dw.Trajectories(
        0 * x, x, 1 + 0 * x, episodes=np.arange(len(x)), terminal=deaths < ends, ends=np.minimum(deaths, ends)
    )
    at = np.array([-0.6, 0, 0.5])
    return Case(data, beta, at, 1 / (beta + risk[0] * np.exp(risk[1] * at)))


def machines(rng, rows):
    """Machines logged at each change of mode, with running costs, a cost for each change and one at failure."""
    size, beta = rng.integers(2, 5), spread(rng, 0.03, 0.3)
    rates, deaths, running = generator(rng, size), spread(rng, 0.02, 0.3, size), rng.uniform(0.5, 2, size + 1)
    costs, ends = np.append(rng.uniform(0, 1, size), rng.uniform(2, 10)), follow_ups(rng, rows // 6, rng.uniform(5, 15))
    who, times, modes = lives(rng, rates, deaths, ends)
    data = dw.Trajectories(
        times,
        modes,
        running[modes],
        lumps=costs[modes],
        episodes=who,
        terminal=modes == size,
        ends=ends[who] if rng.random() < 0.5 else None,
    )
    value = chain_value(rates, beta, running[:-1] + rates @ costs[:-1] + deaths * costs[-1], deaths)
    return Case(data, beta, np.arange(size), value)


def purchases(rng, rows):
    """Customers who join at any time, and may leave after any purchase without a word. Some buy on a schedule."""
    beta, rates, leaving = (
        spread(rng, 0.05, 0.3),
        spread(rng, 1, 4, 2),
        rng.uniform(0.05, 0.3, 2) * (rng.random() < 0.7),
    )
    shape, span, people = rng.choice([1, 1, 30]), rng.uniform(6, 12), np.arange(rows // 6)
    times, kinds, found = rng.uniform(0, 0.8 * span, len(people)), rng.integers(0, 2, len(people)), []
    while len(people):
        found.append((people, times, kinds))
        times = times + rng.gamma(shape, 1 / (shape * rates[kinds]))
        stays = (times < span) & (rng.random(len(people)) > leaving[kinds])
        people, times, kinds = people[stays], times[stays], kinds[stays]
    people, times, kinds = by_person(*map(np.concatenate, zip(*found, strict=True)))
    data = dw.Trajectories(times, kinds, lumps=rng.gamma(2, 10, len(times)), episodes=people)
    kept = (1 - leaving) * (1 + beta / (shape * rates)) ** -shape
    return Case(data, beta, np.arange(2), 20 * kept / (1 - kept))


def hidden_factors(rng, rows):
    """The state is the sum of a fast factor and a slow one."""
    pulls, beta, share = (
        np.array([spread(rng, 2, 8), spread(rng, 0.2, 1)]),
        spread(rng, 0.3, 1.5),
        rng.uniform(0.1, 0.9),
    )
    times, shares = clock(rng, rows, spread(rng, 0.02, 0.05)), np.array([share, 1 - share])
    y = np.sqrt(shares) @ [ornstein_uhlenbeck(rng, times, pull) for pull in pulls]
    at = np.array([-1.2, 0.3, 1.0])
    return Case(dw.Trajectories(times, y, 2 + y), beta, at, 2 / beta + at * np.sum(shares / (beta + pulls)))


def noisy_sensors(rng, rows):
    """The state is read with noise, and the reward comes from the reading or from the truth."""
    pull, beta, noise = spread(rng, 0.5, 2), spread(rng, 0.3, 1.5), spread(rng, 0.03, 0.4)
    times = clock(rng, rows, spread(rng, 0.01, 0.05))
    x = ornstein_uhlenbeck(rng, times, pull)
    y, at = x + noise * rng.normal(size=rows), np.array([-1.2, 0.3, 1.0])
    data = dw.Trajectories(times, y, 2 + (x, y)[rng.integers(2)])
    return Case(data, beta, at, 2 / beta + at / (1 + noise**2) / (beta + pull))


def growing_prices(rng, rows):
    """Geometric Brownian motion over some decades, valued at its last price. More rows make the log longer."""
    growth, volatility, beta = rng.uniform(0.03, 0.12), rng.uniform(0.1, 0.3), spread(rng, 0.5, 2)
    step = spread(rng, 1 / 500, 1 / 250) * min(1, (20_000 / rows) ** 0.6)
    price = 100 * np.exp(np.cumsum(rng.normal((growth - volatility**2 / 2) * step, volatility * step**0.5, rows)))
    return Case(dw.Trajectories(np.arange(rows) * step, price, price), beta, price[-1:], price[-1:] / (beta - growth))


FAMILIES = {
    family.__name__: family
    for family in (
        events,
        heartbeats,
        snapshots,
        rounded_events,
        diffusions,
        rounded_diffusions,
        triggered_diffusions,
        deadbands,
        regimes,
        cohorts,
        cohorts_with_ends,
        survival_tables,
        machines,
        purchases,
        hidden_factors,
        noisy_sensors,
        growing_prices,
    )
}


def errors(case):
    """At each of a case's states: the relative error of the default fit, and the error over half its 95% interval."""
    fit = dw.evaluate(case.data, discount_rate=case.beta)
    error, (low, high) = fit.value(case.x) - case.value, fit.interval(case.x)
    return error / case.value, 2 * error / (high - low), fit
