"""Arms that resample a user's own records."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxbai.bandits.ratio import ratio_gaps
from jaxbai.core.bandit import SeparableBandit
from jaxbai.core.fields import Input
from jaxbai.core.job import require_noise_models
from jaxbai.core.noise import Bounded
from jaxbai.core.pull import Observation
from jaxbai.core.rng import Rng
from jaxbai.numerics.arrays import Array, PyTree
from jaxbai.numerics.tree import field

if TYPE_CHECKING:
    import pandas as pd

    from jaxbai.tables.pulls import Pulls
    from jaxbai.tables.table import Totals


class Empirical(SeparableBandit):
    """A pull resamples one of that arm's rows, reward and cost together.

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
    minimize: bool = field(default=False, static=True)

    def __post_init__(self) -> None:
        """The rows were checked as they were read."""

    @classmethod
    def from_csv(
        cls,
        path: str | PathLike[str],
        *,
        arm: str,
        reward: str,
        cost: str | None = None,
        weight: str | None = None,
        count: str | None = None,
        rewards: Bounded | None = None,
        costs: Bounded | None = None,
        totals: "Totals" = None,
        repeated: bool = False,
        decimal: str | None = None,
        encoding: str = "utf-8",
        minimize: bool = False,
    ) -> Self:
        """Read a file with a row for each past pull. docs/your-data.md says what it may look like.

        Args:
            path: CSV or, by its extension, Parquet, JSON Lines, Excel or a compressed file.
            arm, reward, cost, weight: Column names. `weight` counts repeated rows.
            count: A column name. The reward is the total, or the rate, of so many pulls of 0 or 1.
            rewards, costs: Their bounds. Left out, the data's range serves, for simulation only.
            totals: Whether to "skip" or "keep" rows that look like totals, instead of refusing.
            repeated: Says that `weight` counts repeated rows, where the rewards look like rates.
            decimal: "." or ",", where the file leaves it in doubt.
            minimize: Whether the lowest mean is the best.
        """
        from jaxbai.tables.pulls import read_pulls  # pandas is slow to import

        numbers = {"reward": reward, "cost": cost, "weight": weight, "count": count}
        stated = {"reward": rewards, "cost": costs}
        form = {"totals": totals, "decimal": decimal, "encoding": encoding}
        return cls._of(read_pulls(Path(path), arm, numbers, stated, repeated, **form), minimize)

    @classmethod
    def from_frame(
        cls,
        df: "pd.DataFrame",
        *,
        arm: Any,
        reward: Any,
        cost: Any = None,
        weight: Any = None,
        count: Any = None,
        rewards: Bounded | None = None,
        costs: Bounded | None = None,
        totals: "Totals" = None,
        repeated: bool = False,
        minimize: bool = False,
    ) -> Self:
        """The same from a pandas DataFrame, whose labels are taken as they are."""
        import pandas as pd

        from jaxbai.tables.pulls import read_pulls

        if not isinstance(df, pd.DataFrame):
            raise TypeError(f"expected a pandas DataFrame; got {type(df).__name__}")
        numbers = {"reward": reward, "cost": cost, "weight": weight, "count": count}
        stated = {"reward": rewards, "cost": costs}
        return cls._of(read_pulls(df, arm, numbers, stated, repeated, totals=totals), minimize)

    @classmethod
    def _of(cls, pulls: "Pulls", minimize: bool) -> Self:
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
        )

    def __repr__(self) -> str:
        costs = "" if self.costs is None else f", costs={self.costs}"
        size = f"{self.n_arms:,} arms, {len(self.rows.reward):,} rows"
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

    def sample_arms(self, state: None, round: Array, rng: Rng) -> tuple[None, Observation]:
        word = rng.bits(self.n_rows.shape)
        if self.thresholds is None:
            position = _below(word, self.n_rows.astype(jnp.uint32)).astype(jnp.int32)
        else:
            position = jnp.zeros_like(self.n_rows)
            for bit in reversed(range(self.depth)):
                further = jnp.minimum(position + 2**bit, self.n_rows - 1)
                position = jnp.where(
                    self.thresholds[self.first_row + further] <= word, further, position
                )
        return None, jax.tree.map(lambda column: column[self.first_row + position], self.rows)


def _below(word: Array, count: Array) -> Array:
    """⌊word·count/2³²⌋ in 32-bit arithmetic, since float32 could not reach every row."""
    (a, b), (c, d) = ((x >> 16, x & 0xFFFF) for x in (word, count))
    middle = a * d + (b * d >> 16)
    return a * c + (middle >> 16) + ((middle & 0xFFFF) + b * c >> 16)
