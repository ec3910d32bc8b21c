"""Arms that resample a user's own records."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxbai.bandits.bernoulli import binomial_totals
from jaxbai.bandits.ratio import ratio_gaps
from jaxbai.core.bandit import SeparableBandit
from jaxbai.core.fields import Input
from jaxbai.core.job import require_noise_models
from jaxbai.core.noise import Bounded
from jaxbai.core.pull import Observation, Totals
from jaxbai.core.rng import Rng
from jaxbai.numerics import indexing
from jaxbai.numerics.arrays import Array, HostArray, PyTree
from jaxbai.numerics.random import below, threefry
from jaxbai.numerics.shuffling import PASSES, Shuffle
from jaxbai.numerics.tree import field

if TYPE_CHECKING:
    import pandas as pd

    from jaxbai.bandits.records import Pulls
    from jaxbai.tables.table import Totals as TotalRows

TaskOrder: TypeAlias = Literal["once", "with replacement"] | None


class TaskState(NamedTuple):
    """A run's random order of the tasks, and how many it has taken."""

    shuffle: Shuffle
    taken: Array


class Empirical(SeparableBandit):
    """A pull resamples one of that arm's rows, reward and cost together.

    In a benchmark, all arms of a step take the row of the same task. A run visits the tasks once
    each, in random order, and the best arm is the best on all of them.

    Make one with `from_csv` or `from_frame`. The arms are in the sorted order of their `labels`.

    Example:
        >>> frame = pd.DataFrame({"ad": list("aabb"), "click": [0, 1, 0, 1], "n": [9, 1, 6, 4]})
        >>> bandit = jb.Empirical.from_frame(frame, arm="ad", reward="click", weight="n")
        >>> bandit.labels[bandit.best]
        'b'
    """

    # Without costs, rewards are held above `offset`, so that float32 keeps their differences.
    offset: Array = field()
    rewards: Bounded = field()
    costs: Bounded | None = field()
    averages: Observation = field(per_arm=True)
    first_row: Array = field(per_arm=True)
    n_rows: Array = field(per_arm=True)
    rows: Observation = field(table=True)
    # With weights: for each row, the least random word that picks it, and a bisection's depth.
    thresholds: Array | None = field(table=True)
    depth: int = field(static=True)
    names: tuple[Any, ...] | None = field(note=True)
    minimize: bool = field(static=True)
    tasks: TaskOrder = field(static=True)
    two_valued: bool = field(static=True)  # whether every reward is one of its bounds

    def __post_init__(self) -> None:
        """The rows were checked as they were read."""

    @classmethod
    def from_csv(
        cls,
        path: str | PathLike[str],
        *,
        arm: str | None = None,
        reward: str | None = None,
        task: str | None = None,
        cost: str | None = None,
        weight: str | None = None,
        count: str | None = None,
        rewards: Bounded | None = None,
        costs: Bounded | None = None,
        totals: "TotalRows" = None,
        repeated: bool = False,
        decimal: str | None = None,
        encoding: str = "utf-8",
        minimize: bool = False,
        replace: bool = False,
    ) -> Self:
        """Read a file with a row for each past pull. docs/your-data.md says what it may look like.

        Args:
            path: CSV or, by its extension, Parquet, JSON Lines, Excel or a compressed file.
            arm, reward, cost, weight: Column names. `weight` counts repeated rows.
            task: A column name. The table is then a benchmark, with a reward for every arm on every
                task. Without `arm` and `reward`, it has a column for each arm.
            count: A column name. The reward is the total, or the rate, of so many pulls of 0 or 1.
            rewards, costs: Their bounds. Left out, the data's range serves, for simulation only.
            totals: Whether to "skip" or "keep" rows that look like totals, instead of refusing.
            repeated: Says that `weight` counts repeated rows, where the rewards look like rates.
            decimal: "." or ",", where the file leaves it in doubt.
            minimize: Whether the lowest mean is the best.
            replace: Whether a benchmark's tasks are a sample from more, and so never run out.
        """
        numbers = {"reward": reward, "cost": cost, "weight": weight, "count": count}
        stated = {"reward": rewards, "cost": costs}
        form = {"totals": totals, "decimal": decimal, "encoding": encoding}
        pulls = _read(Path(path), arm, task, numbers, stated, repeated, **form)
        return cls._of(pulls, minimize, _task_order(task, replace))

    @classmethod
    def from_frame(
        cls,
        df: "pd.DataFrame",
        *,
        arm: Any = None,
        reward: Any = None,
        task: Any = None,
        cost: Any = None,
        weight: Any = None,
        count: Any = None,
        rewards: Bounded | None = None,
        costs: Bounded | None = None,
        totals: "TotalRows" = None,
        repeated: bool = False,
        minimize: bool = False,
        replace: bool = False,
    ) -> Self:
        """The same from a pandas DataFrame, whose labels are taken as they are."""
        import pandas as pd  # slow to import

        if not isinstance(df, pd.DataFrame):
            raise TypeError(f"expected a pandas DataFrame; got {type(df).__name__}")
        numbers = {"reward": reward, "cost": cost, "weight": weight, "count": count}
        stated = {"reward": rewards, "cost": costs}
        pulls = _read(df, arm, task, numbers, stated, repeated, totals=totals)
        return cls._of(pulls, minimize, _task_order(task, replace))

    @classmethod
    def _of(cls, pulls: "Pulls", minimize: bool, tasks: TaskOrder) -> Self:
        rewards, costs = pulls.bounds["reward"], pulls.bounds.get("cost")
        require_noise_models(rewards, costs, minimize)
        offset = rewards.low if costs is None else np.float64(0)
        pulls.values["reward"] -= offset  # in place, since it can be twice as large as the file
        n_rows, thresholds = pulls.arms.sums().astype(int), pulls.thresholds()
        rows: PyTree = pulls.values
        averages: PyTree = {role: pulls.means(values) for role, values in rows.items()}
        arrays: PyTree = {  # They stay on the host, in float64, until a job needs them.
            "offset": offset,
            "averages": Observation(**averages),
            "first_row": np.cumsum(n_rows) - n_rows,
            "n_rows": n_rows,
            "rows": Observation(**rows),
            "thresholds": thresholds,
        }
        return cls(
            **arrays,
            rewards=rewards,
            costs=costs,
            depth=0 if thresholds is None else int(n_rows.max() - 1).bit_length(),
            names=pulls.arms.names,
            minimize=bool(minimize),
            tasks=tasks,
            two_valued=costs is None and tasks is None and _at_ends(rows["reward"], rewards),
        )

    def __repr__(self) -> str:
        costs = "" if self.costs is None else f", costs={self.costs}"
        size = f"{self.n_arms:,} arms, {len(self.rows.reward):,} rows"
        size += f", {self.n_rows[0]:,} tasks" * (self.tasks is not None)
        return f"Empirical({size}, rewards={self.rewards}{costs})"

    @property
    def labels(self) -> tuple[Any, ...]:
        return self.names or super().labels

    @property
    def means(self) -> Array:
        reward, cost = self.averages
        return reward + self.offset if cost is None else reward / cost

    @property
    def values(self) -> Array:
        return self.units.sign * self.averages.reward if self.costs is None else self.means

    @property
    def rounding_error(self) -> Array:
        # Equal data summed in another order must still count as a tie.
        return 1e-12 * abs(self.values).max(-1, keepdims=True)

    @property
    def xi(self) -> Array:
        """The ratio paper's gap of each arm, on data divided by their upper bounds."""
        reward, cost = self.averages
        if self.costs is None or cost is None:
            raise ValueError("xi belongs to ratios, and these data have no cost column")
        return ratio_gaps(reward / self.rewards.high, cost / self.costs.high)

    def inputs(self) -> dict[str, Input]:
        return {}

    def check(self) -> None:
        """The rows were checked as they were read."""

    @property
    def n_tasks(self) -> int | None:
        return len(self.rows.reward) // self.n_arms if self.tasks == "once" else None

    def unpaired(self) -> Self:
        return self.replace(tasks=None)

    def init(self, rng: Rng) -> TaskState | None:
        if self.tasks is None:
            return None
        return TaskState(Shuffle.of(rng.bits((2, PASSES)), self.n_rows[0]), jnp.int32(0))

    def sample_arms(
        self, state: TaskState | None, round: Array, rng: Rng
    ) -> tuple[TaskState | None, Observation]:
        if state is None:
            position = self._own_rows(rng.bits(self.n_rows.shape))
        else:
            position, state = self._shared_row(state), state._replace(taken=state.taken + 1)
        rows = self.first_row + position
        return state, jax.tree.map(lambda column: indexing.take(column, rows), self.rows)

    def sample_totals(self, round: Array, counts: Array, rng: Rng) -> Totals:
        if not self.two_valued:
            return super().sample_totals(round, counts, rng)
        span = self.rewards.span
        count, mean, variance = binomial_totals(counts, self.averages.reward / span, rng)
        return Totals(count, span * mean, span**2 * variance)

    def _own_rows(self, word: Array) -> Array:
        if self.thresholds is None:
            return below(word, self.n_rows)
        position = jnp.zeros_like(self.n_rows)
        for bit in reversed(range(self.depth)):
            further = jnp.minimum(position + 2**bit, self.n_rows - 1)
            reached = self.thresholds[self.first_row + further] <= word
            position = jnp.where(reached, further, position)
        return position

    def _shared_row(self, state: TaskState) -> Array:
        n_tasks = self.n_rows[0]
        if self.tasks == "once":  # A run that has ended may step on past the last task.
            return state.shuffle.at(jnp.minimum(state.taken, n_tasks - 1), n_tasks)
        key = state.shuffle.salts[0], state.shuffle.salts[1]
        return below(threefry(key, state.taken.astype(jnp.uint32), np.uint32(0))[0], n_tasks)


def _read(
    data: Any,
    arm: Any,
    task: Any,
    numbers: dict[str, Any],
    stated: dict[str, Bounded | None],
    repeated: bool,
    **form: Any,
) -> "Pulls":
    from jaxbai.bandits.records import read_benchmark, read_pulls  # pandas is slow to import

    if task is not None:
        return read_benchmark(data, arm, task, numbers, stated["reward"], **form)
    if arm is None or numbers["reward"] is None:
        raise TypeError("name the arm and reward columns, or for a column an arm, the task column")
    return read_pulls(data, arm, numbers, stated, repeated, **form)


def _task_order(task: Any, replace: bool) -> TaskOrder:
    return None if task is None else "with replacement" if replace else "once"


def _at_ends(above_low: HostArray, bounds: Bounded) -> bool:
    return np.count_nonzero(above_low) == np.count_nonzero(above_low == bounds.span)
