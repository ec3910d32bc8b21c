"""What a summary needs of any number of runs, in bounded memory and a form that merges."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxbai.numerics.arrays import HostArray

# A cost's bin is its first four digits and its decimal exponent, after its instance.
_DIGITS, _EXPONENTS = 10**4, 400
_BINS = _DIGITS * _EXPONENTS
_CUT_OFF = _BINS - 1
_SCALES = 10.0 ** np.arange(-3, _EXPONENTS - 100)


class Tally(NamedTuple):
    """A row for each instance that has runs, in order.

    Attributes:
        runs, stopped, wrong: Counts of runs.
        means, squares: For each of the result's `measures`, the mean and the sum of squared
            deviations.
        bins, bin_counts: A sparse histogram of the costs.
    """

    instance: HostArray
    runs: HostArray
    stopped: HostArray
    wrong: HostArray
    means: HostArray
    squares: HostArray
    bins: HostArray
    bin_counts: HostArray

    @classmethod
    def of(
        cls,
        instance: HostArray,
        stopped: HostArray,
        correct: HostArray,
        measures: Iterable[HostArray],
    ) -> "Tally":
        """Tally runs whose instances are in order. The first measure is the cost."""
        starts = _starts(instance)
        runs = np.diff(starts, append=len(instance))
        values = np.array(list(measures), float)
        means = np.add.reduceat(values, starts, axis=1) / runs
        bins = instance * np.int64(_BINS) + _bin_of(values[0])
        values -= np.repeat(means, runs, axis=1)
        return cls(
            instance[starts],
            runs,
            np.add.reduceat(stopped, starts, dtype=np.int64),
            np.add.reduceat(stopped & ~correct, starts, dtype=np.int64),
            means,
            np.add.reduceat(np.square(values, out=values), starts, axis=1),
            *np.unique(bins, return_counts=True),
        )

    @classmethod
    def merge(cls, tallies: Sequence["Tally"]) -> "Tally":
        """The tally of all their runs together."""
        joined = cls(*(np.concatenate(parts, axis=-1) for parts in zip(*tallies, strict=True)))
        instance, row = np.unique(joined.instance, return_inverse=True)

        def total(values: HostArray | list[HostArray]) -> HostArray:
            return np.array([np.bincount(row, weights) for weights in np.atleast_2d(values)])

        counts = total([joined.runs, joined.stopped, joined.wrong]).astype(np.int64)
        means = total(joined.means * joined.runs) / counts[0]
        squares = total(joined.squares + joined.runs * (joined.means - means[:, row]) ** 2)
        bins, position = np.unique(joined.bins, return_inverse=True)
        bin_counts = np.bincount(position, joined.bin_counts).astype(np.int64)
        return cls(instance, counts[0], counts[1], counts[2], means, squares, bins, bin_counts)

    def cost_quantile(self, level: float) -> HostArray:
        """The least cost, to four digits, within which this share of the runs stopped."""
        rank = np.cumsum(self.runs) - self.runs + np.ceil(level * self.runs).clip(1)
        found = self.bins[np.searchsorted(np.cumsum(self.bin_counts), rank)] % _BINS
        exponent, digits = np.divmod(found, _DIGITS)
        cost = np.round(digits * _SCALES.take(exponent, mode="clip"), 3)
        return np.where(found == _CUT_OFF, np.nan, cost)


def _starts(instance: HostArray) -> HostArray:
    return np.flatnonzero(np.diff(instance, prepend=-1))


def _bin_of(cost: HostArray) -> HostArray:
    known = np.nan_to_num(cost)
    exponent = np.log10(np.maximum(known, 1)).astype(np.int64)
    # 9999.7 rounds to 10000, which is 1000 of the next decade.
    digits = np.rint(known / _SCALES[exponent]).astype(np.int64)
    bins = exponent * _DIGITS + digits + (digits == _DIGITS) * (_DIGITS // 10)
    return np.where(np.isnan(cost), _CUT_OFF, bins)
