"""Trading on a table of prices, at the table's own uneven times."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

import gymnasium
import numpy as np

from driftwise.core.arguments import positive_number, real_array, whole_number
from driftwise.core.arrays import Floats
from driftwise.core.units import SECONDS

#: The half-lives of the default features, in median steps. Powers of four span fast to slow with few features.
_HALF_LIVES = (4, 16, 64)
#: In seconds: under a datetime's microsecond, so that a row exactly at the split is tested on despite rounding.
_ROUNDING = 1e-7


class Market:
    """Prices split in time. `training` and `testing` each make an environment, for `train` and `Agent.score`.

    Args:
        source: a file or table, as for `driftwise.read`, which also takes any further arguments, such as `time_unit`.
        time: the time column.
        price: a column or formula for each asset.
        split: testing starts at this time: a date such as "2024-01-31", or a number where the times are numbers.
        features: the columns or formulas that the agent sees beside its positions. By default, how far each price is
            from its moving averages with half-lives of 4, 16 and 64 median steps.
        cost: the share of each trade's worth that it costs.
        limits: the least and the most units held: (low, high), each one number or one per asset.
    """

    def __init__(
        self,
        source: Any,
        *,
        time: str,
        price: str | Sequence[str],
        split: Any,
        features: str | Sequence[str] | None = None,
        cost: float = 0.001,
        limits: Any = (-1, 1),
        **reading: Any,
    ) -> None:
        from driftwise.tables.formulas.history import History
        from driftwise.tables.reading import read
        from driftwise.tables.request import listed

        assets = listed(price)
        if not assets:
            raise ValueError("price must name at least one column")
        data = read(source, time=time, state=assets + listed(features), reward=assets[0], **reading)
        if len(data.run_starts) > 1:
            raise ValueError("a market is one unbroken series, with a column for each asset; leave out episode")
        last = np.append(data.times[1:] > data.times[:-1], True)  # Of tied rows, the last one stands.
        self.times, columns, self.time_unit = data.times[last], data.states[last], data.time_unit
        self.prices, self.features = columns[:, : len(assets)], columns[:, len(assets) :]
        self.first_test = int(np.searchsorted(self.times, _on_clock(split, data.time_origin, data.time_unit)))
        if not 2 <= self.first_test <= len(self.times) - 2:
            raise ValueError(
                f"split must leave at least two rows on each side, but {self.first_test:,} of the "
                f"{len(self.times):,} come before {split}"
            )
        if features is None:
            past = History(self.times)
            step = np.median(np.diff(self.times[: self.first_test]))
            gaps = [one - past.ewma(one, step * count) for one in self.prices.T for count in _HALF_LIVES]
            self.features = np.column_stack(gaps)
        self.cost, self.limits = positive_number(cost, "cost", or_zero=True), _limits(limits, len(assets))

    def training(self, length: int = 500) -> "Trading":
        """Episodes of `length` steps that start at random, and end before the split."""
        return Trading(self, length=length)

    def testing(self) -> "Trading":
        """One episode, from the split to the last row."""
        return Trading(self, testing=True)


class Trading(gymnasium.Env):
    """The agent sees a row's features and its own positions, and chooses the units to hold until the next row.

    It trades at that row's prices, and its reward is the profit less the cost. Episodes start with no position, or
    the nearest to it that the limits allow. Without a `market`, it trades a generated mean-reverting price.
    """

    def __init__(self, market: Market | None = None, testing: bool = False, length: int = 500) -> None:
        self.market = market = _generated() if market is None else market
        self.time_unit = market.time_unit
        self._first, self._last = (market.first_test, len(market.times) - 1) if testing else (0, market.first_test - 1)
        self._length = min(self._last if testing else whole_number(length, "length", 1), self._last - self._first)
        self._row = self._end = self._first
        self._held = np.zeros(market.prices.shape[1])
        self.action_space = gymnasium.spaces.Box(*market.limits, dtype=np.float64)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, self._observation().shape, np.float64)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._row = int(self.np_random.integers(self._first, self._last - self._length + 1))
        self._end, self._held = self._row + self._length, np.clip(0.0, *self.market.limits)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        market, row = self.market, self._row
        if row == self._end:
            raise ValueError("this episode is over; call reset")
        held, price = np.clip(action, *market.limits), market.prices[row]
        cost = market.cost * float(np.abs((held - self._held) * price).sum())
        profit = float(held @ (market.prices[row + 1] - price))
        self._row, self._held = row + 1, held
        info = {"dt": float(market.times[row + 1] - market.times[row]), "cost": cost}
        return self._observation(), profit - cost, False, self._row == self._end, info

    def _observation(self) -> Floats:
        return np.concatenate((self.market.features[self._row], self._held))


def _on_clock(split: Any, zero: Any, unit: str | None) -> float:
    """The split, counted from `zero` as the log's times are."""
    try:
        if not isinstance(zero, datetime):
            return float(split) - float(zero)
        moment = datetime.fromisoformat(split.isoformat() if isinstance(split, date) else str(split))
        moment = moment.replace(tzinfo=zero.tzinfo) if moment.tzinfo is None else moment
        seconds = moment.timestamp() - zero.timestamp() if zero.tzinfo else (moment - zero).total_seconds()
        return (seconds - _ROUNDING) / SECONDS[str(unit)]
    except (TypeError, ValueError):
        wanted = "a date such as '2024-01-31'" if isinstance(zero, datetime) else "a number"
        raise ValueError(f"split must be {wanted}, like the times; got {split!r}") from None


def _limits(limits: Any, assets: int) -> Floats:
    ends = real_array(limits, "limits").astype(float)
    if ends.shape not in ((2,), (2, assets)) or not (np.isfinite(ends).all() and np.all(ends[0] < ends[1])):
        raise ValueError(f"limits must be (low, high), each one number or {assets}, with low < high; got {limits!r}")
    return ends.reshape(2, -1) * np.ones(assets)


def _generated() -> Market:
    """A price that reverts to 100, with the last fifth kept for testing."""
    from driftwise.problems import OrnsteinUhlenbeck

    log = OrnsteinUhlenbeck().simulate(50_000, step=0.1, clock="bursty")
    table = {"time": log.times, "price": 100 + log.states[:, 0]}
    return Market(table, time="time", price="price", split=log.times[40_000])
