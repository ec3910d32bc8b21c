"""The conclusion from a log that is already collected."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbai.core.checks import as_numbers
from jaxbai.core.noise import Bounded, Noise
from jaxbai.live.answers import batch_fault
from jaxbai.live.beliefs import conclude
from jaxbai.live.conclusion import Conclusion
from jaxbai.live.config import ExperimentConfig
from jaxbai.live.driver import Driver
from jaxbai.live.log import Log
from jaxbai.live.tasks import random_order
from jaxbai.numerics.arrays import HostArray
from jaxbai.policies import Race

if TYPE_CHECKING:
    from jaxbai.tables.table import Data, Table

Rows = dict[str, HostArray]


def analyze(
    frame: "Data",
    *,
    arm: Any = None,
    reward: Any = None,
    rewards: Noise | None = None,
    count: Any = None,
    batch: Any = None,
    task: Any = None,
    minimize: bool = False,
    delta: float = 0.01,
    epsilon: float = 0.0,
    key: Any = 0,
    **reading: Any,
) -> Conclusion:
    """Run `jb.Race` through a log, as far as its verdict. Without `batch`, it is all one batch.

    Args:
        frame: A DataFrame, or a file.
        arm, reward: The names of columns, like `count`, `batch` and `task`.
        rewards: What you know of the rewards, on which the guarantee rests. It is required.
        count: With it, `reward` is the total over that many pulls.
        batch: Such as the day. Arms are compared within batches, in the order of their first rows,
            so the level may drift, and you may look again as the log grows.
        task: Every arm has a row for each task, and the tasks are a sample from more. Without `arm`
            and `reward`, the table has a column for each arm.
        key: It sets the random order in which tasks are taken, and breaks ties.
        reading: `decimal`, `encoding` and `totals`, as for `Empirical.from_csv`.

    Example:
        >>> days = pd.DataFrame({"day": [1, 1, 2, 2], "page": list("abab"), "views": 5000})
        >>> days["clicks"] = [500, 700, 310, 480]
        >>> columns = {"arm": "page", "reward": "clicks", "count": "views", "batch": "day"}
        >>> jb.analyze(days, **columns, rewards=jb.Bounded(0, 1)).best
        'b'
    """
    from jaxbai.tables import read_table  # slow to import
    from jaxbai.tables.tasks import read_scores

    goal: dict[str, Any] = {"minimize": minimize, "delta": delta, "epsilon": epsilon, "key": key}
    goal["rewards"] = rewards
    if task is not None:
        if count is not None or batch is not None:
            raise ValueError("a task has one reward for each arm: give task, or count and batch")
        scores = read_scores(frame, task=task, arm=arm, reward=reward, **reading)
        config = ExperimentConfig(Race(), scores.arms, **goal)
        rows = _by_task(config, scores.tasks, scores.rewards)
    else:
        if arm is None or reward is None:
            raise ValueError("name the log's columns: arm= and reward=")
        table = read_table(
            frame,
            labels={"arm": arm, "batch": batch},
            numbers={"reward": reward, "count": count},
            **reading,
        )
        arms = table.labels["arm"].names
        config = ExperimentConfig(Race(), arms, **goal)
        if config.rewards.has_sigma or {count, batch} != {None}:
            config = ExperimentConfig(Race(batch=as_numbers("batch", len(arms), int)), arms, **goal)
        rows = _in_steps(config, table)
    driver = Driver(config, Log())
    if len(rows["step"]):
        order = rows["step"].argsort(kind="stable")
        driver.add_answered(**{name: column[order] for name, column in rows.items()})
    driver.advance()
    return conclude(driver)


def _by_task(config: ExperimentConfig, tasks: tuple[Any, ...], scores: HostArray) -> Rows:
    if (outside := ~_within(config.rewards, scores)).any():
        task, arm = np.argwhere(outside)[0]
        raise ValueError(
            f"the arm {config.arms[arm]!r} has {scores[task, arm]} on the task {tasks[task]!r}, "
            f"outside {config.rewards}: state wider bounds, or clip=True"
        )
    step, arm = np.indices(scores.shape).reshape(2, -1)
    order = random_order(len(tasks), config.key, config.seed)
    return {"step": step, "arm": arm, "reward": scores[order].ravel()}


def _in_steps(config: ExperimentConfig, table: "Table") -> Rows:
    noise, arm = config.rewards, table.labels["arm"].codes.astype(int)
    rows: Rows = {"arm": arm, "reward": np.asarray(table.numbers["reward"][:], float)}
    if "count" in table:
        count = np.asarray(table.numbers["count"][:], float)
        spread = np.where(count > 1, np.nan, 0)
        if fault := batch_fault(noise, count, rows["reward"], spread):
            row, reason = fault
            raise table.refuse("reward" if "total" in reason else "count", row, f"but {reason}")
        rows |= {"count": count, "spread": spread}
    else:
        reason = f"outside {noise}: state wider bounds, or with count= give totals"
        table.require("reward", _within(noise, rows["reward"]), reason)

    if "batch" in table:
        _, first_row, batch = np.unique(
            table.labels["batch"].codes, return_index=True, return_inverse=True
        )
        rows["step"] = first_row.argsort().argsort()[batch]
    else:  # A log may be sorted by its rewards, so its own order cannot serve.
        rows["step"] = np.zeros(len(arm), int) if config.by_totals else _shuffled_ranks(config, arm)
    if "count" in table:
        rows = {name: column[rows["count"] > 0] for name, column in rows.items()}
    return rows


def _shuffled_ranks(config: ExperimentConfig, arm: HostArray) -> HostArray:
    """Each row's place among those of its arm, in a random order."""
    order = random_order(len(arm), config.key, config.seed)
    order = order[arm[order].argsort(kind="stable")]
    sizes, rank = np.bincount(arm), np.empty(len(arm), int)
    rank[order] = np.arange(len(arm)) - (sizes.cumsum() - sizes)[arm[order]]
    return rank


def _within(noise: Noise, rewards: HostArray) -> HostArray:
    clips = isinstance(noise, Bounded) and noise.clip
    return clips | (rewards >= float(noise.low)) & (rewards <= float(noise.high))
