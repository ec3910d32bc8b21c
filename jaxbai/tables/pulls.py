"""A `Table` as checked arrays, grouped by arm."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbai.core.checks import MAX_ARMS, require
from jaxbai.core.noise import MAX_SCALE, Bounded
from jaxbai.numerics.arrays import Array
from jaxbai.tables.columns import Table, read_numbers


class Pulls(NamedTuple):
    """A row for each past pull, sorted by arm. The dictionaries hold "reward" and "cost"."""

    labels: tuple[Any, ...]
    arm: Array
    weight: Array
    values: dict[str, Array]
    bounds: dict[str, Bounded]


def read_pulls(table: Table, marks: str, stated: dict[str, Bounded | None]) -> Pulls:
    names = table.columns["arm"]
    require(len(names) > 0, "there are no rows below the header")
    table.require("arm", (names.notna() & (names != "")).to_numpy(), "but every row needs an arm")
    arm, labels = pd.factorize(names, sort=True)
    require(
        2 <= len(labels) <= MAX_ARMS,
        f"{names.name} must name from 2 to {MAX_ARMS:,} arms; it names {len(labels):,}",
    )

    values = read_numbers(table, [role for role in table.columns if role != "arm"], marks)
    for role, column in values.items():
        table.require(role, abs(column) <= MAX_SCALE, f"beyond ±{MAX_SCALE:g}")
    weight = values.pop("weight", np.ones(len(arm)))
    if "weight" in table.columns:
        table.require("weight", weight >= 0, "but a weight cannot be negative")
        table.require("weight", np.bincount(arm, weight)[arm] > 0, "like every weight of its arm")

    counted, bounds = weight > 0, {}
    for role, column in values.items():
        if (limits := stated[role]) is None:
            limits = _range_of(column[counted])
        elif not isinstance(limits, Bounded):
            raise TypeError(f"{role}s must be a jb.Bounded(low, high); got {limits!r:.80}")
        elif limits.clip:
            values[role] = column = column.clip(limits.low, limits.high)
        table.require(
            role, ~counted | (column >= limits.low) & (column <= limits.high), f"outside {limits}"
        )
        if "cost" in values:
            table.require(role, ~counted | (column >= 0), "but a ratio needs values of 0 or more")
        bounds[role] = limits
    if "cost" in values:
        free = np.bincount(arm, weight * values["cost"])[arm] == 0
        table.require("cost", ~free, "like every cost of its arm, so that arm has no ratio")

    rows = np.flatnonzero(counted)
    rows = rows[np.argsort(arm[rows], kind="stable")]
    values = {role: column[rows] for role, column in values.items()}
    return Pulls(tuple(labels.tolist()), arm[rows], weight[rows], values, bounds)


def _range_of(column: Array) -> Bounded:
    low, high = column.min(), column.max()
    if low == high:
        low, high = min(low, 0), max(high, 0) if high else 1
    return Bounded(low, high, from_data=True)
