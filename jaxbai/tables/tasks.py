"""A benchmark, in which every arm has a reward on every task."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbai.numerics.arrays import HostArray
from jaxbai.tables.labels import LabelReader, Labels
from jaxbai.tables.numbers import Numbers
from jaxbai.tables.table import Data, Table, Totals, read_table, require_arms
from jaxbai.tables.totals import find_totals

_TASKS_EXAMINED = 50  # for a column of totals


class Scores(NamedTuple):
    """Rewards with a row a task and a column an arm, both in the sorted order of their labels."""

    tasks: tuple[Any, ...]
    arms: tuple[Any, ...]
    rewards: HostArray


def read_scores(
    data: Data,
    *,
    task: Any,
    arm: Any = None,
    reward: Any = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    totals: Totals = None,
) -> Scores:
    """Read a row for each arm and task or, without `arm` and `reward`, a column for each arm."""
    if (arm is None) != (reward is None):
        raise ValueError(
            "with task, name both arm and reward, or neither if the table has a column for each arm"
        )
    table = read_table(
        data,
        labels={"arm": arm, "task": task},
        numbers=None if arm is None else {"reward": reward},
        decimal=decimal,
        encoding=encoding,
        totals=totals,
    )
    return _from_wide(table, totals) if arm is None else _from_long(table)


def _from_long(table: Table) -> Scores:
    arms, tasks = table.labels["arm"], table.labels["task"]
    shape = len(tasks.names), len(arms.names)
    cells = tasks.codes * np.int64(shape[1]) + arms.codes
    order = np.argsort(cells, kind="stable")
    if repeat := _first_repeat(cells, order):
        earlier, row = repeat
        reason = (
            f"which {arms.names[arms.codes[row]]!r} also has at {table.where(earlier)}. "
            "Keep one row for each arm and task"
        )
        raise table.refuse("task", row, reason)
    if missing := shape[0] * shape[1] - len(table):
        first = np.count_nonzero(cells[order] == np.arange(len(table)))
        task, arm = divmod(int(first), shape[1])
        raise ValueError(
            f"{table.source.name} has no row for the arm {arms.names[arm]!r} on the task "
            f"{tasks.names[task]!r} ({missing:,} missing in all): add it, or remove that task"
        )
    return Scores(tasks.names, arms.names, table.numbers["reward"][order].reshape(shape))


def _from_wide(table: Table, totals: Totals) -> Scores:
    tasks, roles = table.labels["task"], list(table.numbers)
    order = np.argsort(tasks.codes, kind="stable")
    if repeat := _first_repeat(tasks.codes, order):
        earlier, row = repeat
        raise table.refuse("task", row, f"as at {table.where(earlier)}. Keep one row for each task")
    subject = f"the header of {table.source.name}"
    require_arms(len(roles), subject)
    reader = LabelReader(as_text=table.source.is_file)
    reader.add(pd.Series([table.header(role) for role in roles], dtype=object))
    arms: Labels = reader.labels()
    if repeat := _first_repeat(arms.codes, np.argsort(arms.codes, kind="stable")):
        raise ValueError(f"{subject} names the arm {table.header(roles[repeat[0]])!r} twice")

    kept = np.ones(len(roles), bool)
    if totals != "keep":
        sample = np.array([table.numbers[role][:_TASKS_EXAMINED] for role in roles])
        columns = [Numbers(task, np.arange(len(roles))) for task in sample.T]
        found, _ = find_totals([arms], columns, table.source.is_file)
        if len(found) and totals is None:
            raise ValueError(
                f"{table.source.name}: {table.header(roles[found[0]])!r} looks like a column of "
                "totals. Remove it, or say what to do with such columns: totals='skip' or 'keep'"
            )
        kept[found] = False
    arms = arms.of_rows(kept)
    require_arms(len(arms.names), subject)
    rewards = np.empty((len(tasks.names), len(arms.names)))
    for code, role in zip(arms.codes, compress(roles, kept), strict=True):
        rewards[:, code] = table.numbers[role][order]
    return Scores(tasks.names, arms.names, rewards)


def _first_repeat(keys: HostArray, order: HostArray) -> tuple[int, int] | None:
    """Two rows with one key, given the order that sorts the keys."""
    ordered = keys[order]
    repeats = np.flatnonzero(ordered[1:] == ordered[:-1])
    return (int(order[repeats[0]]), int(order[repeats[0] + 1])) if len(repeats) else None
