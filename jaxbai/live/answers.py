"""Which answers an experiment takes, and what the recorded ones come to."""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbai.core.noise import Bounded, Noise
from jaxbai.live.config import ExperimentConfig
from jaxbai.live.log import Log
from jaxbai.numerics.arrays import HostArray
from jaxbai.numerics.limits import MAX_COUNT, MAX_SCALE

_PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}
_ROUNDING = 1e-9  # of sums that users take


class Answers(NamedTuple):
    """Rows of the log, within their bounds. A row stands for `count` pulls."""

    step: HostArray
    arm: HostArray
    count: HostArray  # type: ignore[assignment]
    mean: HostArray

    @classmethod
    def of(cls, config: ExperimentConfig, log: Log, ids: HostArray) -> "Answers":
        pulls = log.pulls
        count = pulls["count"][ids]
        mean = clipped(config.rewards, pulls["reward"][ids] / count)
        return cls(pulls["step"][ids], pulls["arm"][ids], count, mean)


def clipped(noise: Noise, values: HostArray) -> HostArray:
    clips = isinstance(noise, Bounded) and noise.clip
    return values.clip(float(noise.low), float(noise.high)) if clips else values


def checked_answers(config: ExperimentConfig, ids: Any, answers: list[Any]) -> dict[str, HostArray]:
    """The columns "reward" and any "cost", or the reason why an answer cannot be used."""
    parts = [answers]
    if config.costs is not None:
        for id, answer in zip(ids, answers, strict=True):
            is_array = isinstance(answer, np.ndarray | jax.Array) and answer.ndim == 1
            if not (isinstance(answer, tuple | list) or is_array) or len(answer) != 2:
                raise TypeError(
                    f"pull {id}: the answer must be a pair (reward, cost); got {answer!r:.80}"
                )
        parts = [[answer[index] for answer in answers] for index in range(2)]
    return {
        name: _checked_column(name, noise, ids, part)
        for (name, noise), part in zip(config.noises.items(), parts, strict=True)
    }


def _checked_column(name: str, noise: Noise, ids: Any, given: list[Any]) -> HostArray:
    if not set(map(type, given)) <= _PLAIN_NUMBERS:
        for id, part in zip(ids, given, strict=True):
            if not _is_number(part):
                raise TypeError(f"pull {id}: the {name} must be a number; got {part!r:.80}")
        given = list(map(float, given))
    values = np.array(given, float)
    low, high = -MAX_SCALE, MAX_SCALE
    if isinstance(noise, Bounded) and not noise.clip:
        low, high = float(noise.low), float(noise.high)
    if (allowed := (values >= low) & (values <= high)).all():
        return values
    id, value = ids[allowed.argmin()], values[allowed.argmin()]
    if not abs(value) <= MAX_SCALE:
        raise ValueError(
            f"pull {id}: the {name} must be finite, within ±{MAX_SCALE:g}; got {value}. "
            "Give a measurement that failed the score that it deserves, such as the worst"
        )
    raise ValueError(
        f"pull {id}: the {name} {value} is outside {noise}, on which the guarantee rests: "
        "state wider bounds, or clip=True"
    )


def _is_number(value: Any) -> bool:
    if isinstance(value, complex):
        return False
    return isinstance(value, numbers.Number) or getattr(value, "shape", None) == ()


def checked_batch(config: ExperimentConfig, totals: Mapping[Any, Any]) -> dict[str, HostArray]:
    """`observe`'s argument as the columns "arm", "count", "reward" and "spread"."""
    if not hasattr(totals, "items"):
        raise TypeError(f"totals must map each arm to (count, total); got {totals!r:.80}")
    index, rows = {label: arm for arm, label in enumerate(config.arms)}, {}
    for label, entry in totals.items():
        if label not in index or index[label] in rows:
            raise ValueError(f"{label!r:.80} is repeated, or no arm of {list(config.arms)!r:.200}")
        parts = list(entry) if np.ndim(entry) == 1 else []
        if len(parts) not in (2, 3) or not all(map(_is_number, parts)):
            raise TypeError(
                f"the arm {label!r} needs (count, total) or (count, total, sum of squares); "
                f"got {entry!r:.80}"
            )
        rows[index[label]] = [*parts, np.nan][:3]
    arm = np.array(sorted(rows), int)
    count, total, squares = np.array([rows[each] for each in arm], float).reshape(-1, 3).T
    size = count.clip(1)
    with np.errstate(invalid="ignore"):
        spread = squares - total**2 / size
        fault = batch_fault(config.rewards, count, total, spread)
    if fault:
        row, reason = fault
        raise ValueError(f"the arm {config.arms[arm[row]]!r}: {reason}; got {rows[arm[row]]}")
    if not count.any():
        raise ValueError("the batch is empty: give at least one arm a count above 0")
    # A difference of large sums has lost digits, and too much spread is the safe side.
    spread = spread.clip(0) + 1e-15 * squares
    columns = {"arm": arm, "count": count.astype(int), "reward": total, "spread": spread}
    return {name: column[count > 0] for name, column in columns.items()}


def batch_fault(
    noise: Noise, count: HostArray, total: HostArray, spread: HostArray
) -> tuple[int, str] | None:
    """The first row that no batch could have given, and why."""
    low, high = (float(noise.low), float(noise.high)) if noise.bounded else (-MAX_SCALE, MAX_SCALE)
    mean, scale = total / count.clip(1), max(abs(low), abs(high))
    slack = _ROUNDING * count * scale
    most = count * (mean - low) * (high - mean) + slack * scale
    rules = {
        f"the count must be a whole number from 0 to {MAX_COUNT - 1:,}": (
            (count >= 0) & (count < MAX_COUNT) & (count % 1 == 0)
        ),
        f"the total must be that of `count` rewards from {low:g} to {high:g}": (
            (total >= count * low - slack) & (total <= count * high + slack)
        ),
        "no rewards with that count and total have that sum of squares": (
            ~(spread < -_ROUNDING * total * mean) & ~(spread > most)
        ),
    }
    for reason, holds in rules.items():
        if not holds.all():
            return int(holds.argmin()), reason
    return None


def cell_totals(config: ExperimentConfig, log: Log, ids: HostArray) -> tuple[Answers, HostArray]:
    """A row for each step and arm that these pulls cover, and the variance about its mean."""
    rows, n_arms = Answers.of(config, log, ids), len(config.arms)
    if not config.by_totals:
        return rows, np.zeros(len(ids))
    cells, cell = np.unique(rows.step * np.int64(n_arms) + rows.arm, return_inverse=True)
    count = np.bincount(cell, rows.count)
    mean = np.bincount(cell, rows.count * rows.mean) / count
    spread = log.pulls["spread"][ids]
    noise, widest = config.rewards, np.zeros(len(ids))
    if noise.bounded:
        widest = rows.count * (rows.mean - float(noise.low)) * (float(noise.high) - rows.mean)
    spread = np.where(np.isnan(spread), widest.clip(0), spread)
    variance = np.bincount(cell, spread + rows.count * (rows.mean - mean[cell]) ** 2) / count
    return Answers(
        cells // n_arms, cells % n_arms, count.clip(max=MAX_COUNT).astype(int), mean
    ), variance
