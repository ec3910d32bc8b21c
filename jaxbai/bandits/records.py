"""A table of past pulls as checked arrays, grouped by arm."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbai.core.noise import Bounded
from jaxbai.numerics.arrays import HostArray
from jaxbai.tables.labels import Labels, blocks
from jaxbai.tables.numbers import Numbers
from jaxbai.tables.rates import refuse_rates, successes
from jaxbai.tables.table import Data, Table, read_table
from jaxbai.tables.tasks import read_scores


class Pulls(NamedTuple):
    """A row for each past pull, sorted by arm. The dictionaries hold "reward" and "cost"."""

    arms: Labels
    weight: Numbers | None
    values: dict[str, HostArray]
    bounds: dict[str, Bounded]

    def means(self, values: HostArray) -> HostArray:
        """Each arm's weighted mean of a value for each row."""
        weight = () if self.weight is None else (self.weight,)
        return self.arms.sums(*weight, values) / self.arms.sums(*weight)

    def thresholds(self) -> HostArray | None:
        """For each row, the share of its arm's weight that comes before it, in units of 2⁻³².

        It is None if all rows weigh the same.
        """
        weight, codes = self.weight, self.arms.codes
        if weight is None or weight.satisfies(lambda x: x == weight[:1]).all():
            return None
        totals, thresholds = self.arms.sums(weight), np.empty(len(codes), np.uint32)
        arm_starts, so_far = np.full(len(totals), np.nan), 0.0
        for block in blocks(len(codes)):
            arm = codes[block]
            share = weight[block] / totals[arm]
            running = np.cumsum(np.append(so_far, share))[1:]
            before, so_far = running - share, running[-1]
            present, first = np.unique(arm, return_index=True)
            arm_starts[present] = np.fmin(arm_starts[present], before[first])
            thresholds[block] = ((before - arm_starts[arm]) * 2.0**32).clip(0, 2**32 - 1)
        return thresholds


def read_pulls(
    data: Data,
    arm: Any,
    numbers: dict[str, Any],
    stated: dict[str, Bounded | None],
    repeated: bool = False,
    **form: Any,
) -> Pulls:
    """Read and check a log.

    Args:
        numbers: The column, or None, for each of "reward", "cost", "weight" and "count".
        stated: The user's bounds, or None, on "reward" and "cost".
        repeated: The weights count repeated rows, even if the rewards look like rates.
        form: For `read_table`.
    """
    given = {role for role, name in numbers.items() if name is not None}
    if arm is None or "reward" not in given:
        raise ValueError("arm and reward must each name a column")
    if stated["cost"] is not None and "cost" not in given:
        raise ValueError("costs gives the bounds of a cost column, but cost names none")
    if "count" in given and given & {"cost", "weight"}:
        raise ValueError(
            "count goes with neither weight nor cost: it takes the place of weight, and a total "
            "does not tell what each pull cost"
        )
    for role, limits in stated.items():
        if not isinstance(limits, Bounded | None):
            raise TypeError(f"{role}s must be a jb.Bounded(low, high); got {limits!r:.80}")

    table = read_table(data, labels={"arm": arm}, numbers=numbers, **form)
    if "count" in table:
        return _from_counts(table, stated["reward"] or Bounded(0, 1))

    counted = _counted(table, "weight") if "weight" in table else np.ones(len(table), bool)
    if "weight" in table and not repeated:
        refuse_rates(table)
    roles = [role for role in ("reward", "cost") if role in table]
    bounds = {role: _bounds(table, role, counted, stated[role]) for role in roles}

    grouped, columns = _group_by_arm(table, counted)
    del table, counted  # The next step takes the most memory.
    values = {role: columns.pop(role)[:] for role in roles}
    for role, column in values.items():
        column.clip(bounds[role].low, bounds[role].high, out=column)
    return Pulls(grouped, columns.get("weight"), values, bounds)


def _group_by_arm(table: Table, counted: HostArray) -> tuple[Labels, dict[str, Numbers]]:
    """A stable counting sort, since the order of all rows would take more memory than the file."""
    arms = table.labels["arm"]
    sizes = arms.sums(counted).astype(int)
    next_place = np.cumsum(sizes) - sizes
    columns = {
        role: Numbers(column.levels, np.empty(sizes.sum(), column.codes.dtype))
        for role, column in table.numbers.items()
    }
    for block in blocks(len(table)):
        rows = block.start + np.flatnonzero(counted[block])
        rows = rows[np.argsort(arms.codes[rows], kind="stable")]
        codes = arms.codes[rows]
        places = next_place[codes] + np.arange(len(rows)) - np.searchsorted(codes, codes)
        next_place += np.bincount(codes, minlength=len(sizes))
        for role, column in columns.items():
            column.codes[places] = table.numbers[role].codes[rows]
    codes = np.repeat(np.arange(len(sizes), dtype=arms.codes.dtype), sizes)
    return Labels(arms.names, codes), columns


def _from_counts(table: Table, bounds: Bounded) -> Pulls:
    """Each arm's failures and successes, as two weighted rows."""
    if bounds.low > 0 or bounds.high < 1:
        raise ValueError(f"with count, each pull gives 0 or 1, which is outside {bounds}")
    arms = table.labels["arm"]
    _counted(table, "count")
    ones = successes(table)
    weight = np.stack([arms.sums(table.numbers["count"]) - ones, ones], axis=1)
    arm, reward = np.nonzero(weight > 0)
    values = {"reward": reward.astype(float)}
    weights = Numbers(weight[arm, reward], np.arange(len(arm)))
    return Pulls(Labels(arms.names, arm), weights, values, {"reward": bounds})


def _counted(table: Table, role: str) -> HostArray:
    """Which rows stand for any pulls."""
    arms, weight = table.labels["arm"], table.numbers[role]
    table.require(role, weight.satisfies(lambda x: x >= 0), f"but a {role} cannot be negative")
    table.require(role, (arms.sums(weight) > 0)[arms.codes], f"like every {role} of its arm")
    return weight.satisfies(lambda x: x > 0)


def _bounds(table: Table, role: str, counted: HostArray, stated: Bounded | None) -> Bounded:
    column = table.numbers[role]
    limits = stated or data_range(*column.extremes(counted))
    if not limits.clip:
        within = column.satisfies(lambda x: (x >= limits.low) & (x <= limits.high))
        table.require(role, ~counted | within, f"outside {limits}")
    if "cost" in table:
        positive = column.satisfies(lambda x: x.clip(limits.low, limits.high) >= 0)
        table.require(role, ~counted | positive, "but a ratio needs values of 0 or more")
    if role == "cost":
        arms = table.labels["arm"]
        paid = arms.sums(counted, column.satisfies(lambda x: x.clip(limits.low, limits.high) > 0))
        reason = "like every cost of its arm, so that arm has no ratio"
        table.require(role, (paid > 0)[arms.codes], reason)
    return limits


def data_range(low: float, high: float) -> Bounded:
    """Bounds for simulation, which are wider than a point even if the data are not."""
    if low == high:
        low, high = min(low, 0), max(high, 0) if high else 1
    return Bounded(low, high, from_data=True)


def read_benchmark(
    data: Data, arm: Any, task: Any, numbers: dict[str, Any], stated: Bounded | None, **form: Any
) -> Pulls:
    """Every arm's reward on every task, with each arm's rows in the same order of tasks."""
    if others := [role for role, name in numbers.items() if role != "reward" and name is not None]:
        raise ValueError(
            f"a benchmark has one reward for each arm and task: leave out {others[0]}, or task"
        )
    tasks, arms, rewards = read_scores(data, task=task, arm=arm, reward=numbers["reward"], **form)
    frame = pd.DataFrame(
        {"arm": np.fromiter(arms, object).repeat(len(tasks)), "reward": rewards.T.ravel()},
        pd.MultiIndex.from_product([list(map(str, arms)), list(map(str, tasks))]),
    )
    numbers = dict.fromkeys(numbers) | {"reward": "reward"}
    return read_pulls(frame, "arm", numbers, {"reward": stated, "cost": None}, True, totals="keep")
