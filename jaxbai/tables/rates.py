"""Rows that sum up many pulls of 0 or 1, by their total or by their rate."""

import numpy as np

from jaxbai.numerics.arrays import HostArray
from jaxbai.tables.labels import blocks
from jaxbai.tables.table import Table

_ROWS_EXAMINED = 2**16
_MANY_PULLS = 100


def successes(table: Table) -> HostArray:
    """How many of each arm's pulls gave 1, where a row stands for `count` of them."""
    arms, reward, count = table.labels["arm"], table.numbers["reward"], table.numbers["count"]
    table.require("count", count.satisfies(_is_whole), "but a count is a whole number")
    table.require(
        "reward", reward.satisfies(lambda x: x >= 0), "but pulls of 0 or 1 cannot give less than 0"
    )
    whole = reward.satisfies(_is_whole)
    if reward.satisfies(lambda x: x <= 1).all() and not whole.all():  # So these are rates.
        return arms.sums(reward, count)
    reason = f"but as the total of {table.header('count')} pulls of 0 or 1 it must be"
    table.require("reward", whole, f"{reason} a whole number")
    within = np.concatenate([reward[block] <= count[block] for block in blocks(len(table))])
    table.require("reward", within, f"{reason} from 0 to that count")
    return arms.sums(reward)


def refuse_rates(table: Table) -> None:
    """A day's rate with its visitors as the weight would be resampled as one very quiet pull."""
    first = slice(_ROWS_EXAMINED)
    reward, weight = table.numbers["reward"][first], table.numbers["weight"][first]
    between = (reward > 0) & (reward < 1) & (weight > 0)
    if reward.min() < 0 or reward.max() > 1 or not between.any() or not _is_whole(weight).all():
        return
    # In a table of frequencies the arms share a few levels, and list each of them once.
    pairs = np.unique([table.labels["arm"].codes[first], reward], axis=1)
    if pairs.shape[1] == len(reward) and 2 * len(np.unique(reward)) <= len(reward):
        return
    totals = reward * weight
    miss = abs(totals - np.round(totals))
    decimals = next((d for d in range(1, 9) if np.array_equal(reward.round(d), reward)), 9)
    could_be_rounded = decimals > 1 and np.median(weight) >= _MANY_PULLS
    slack = weight * (0.5 * 10.0**-decimals if could_be_rounded else 1e-12)
    if (miss <= slack).all():
        name = table.header("weight")
        reason = (
            f"which can be read in two ways. If it is the rate of {name} pulls that each gave 0 "
            f"or 1, name that column as the count instead of the weight (count={name!r}). If each "
            "of those pulls gave this very reward, say so with repeated=True"
        )
        raise table.refuse("reward", int(np.argmax(between)), reason)


def _is_whole(values: HostArray) -> HostArray:
    return values == np.floor(values)
