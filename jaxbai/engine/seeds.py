"""Which instance and seed each run has."""

import math
from typing import Any

import numpy as np

from jaxbai.core.checks import as_numbers, broadcast_batches, require, require_whole
from jaxbai.core.rng import MAX_SEED
from jaxbai.numerics.arrays import HostArray


class Seeds:
    """The runs of a batch, numbered in the order of a result of shape `(*batch, per_instance)`."""

    def __init__(self, seeds: Any, batch: tuple[int, ...]) -> None:
        seeds = as_numbers("seeds", seeds, dtype=None)
        self.table = None
        if seeds.ndim == 0:
            require_whole("seeds", seeds, 1, MAX_SEED + 1)
            self.batch, self.per_instance = batch, int(seeds)
        else:
            require(seeds.size > 0, "seeds is empty: give a count, or an array of seeds")
            require_whole("seeds", seeds, 0, MAX_SEED)
            self.batch = broadcast_batches({"the instances": batch, "seeds": seeds.shape[:-1]})
            self.per_instance = seeds.shape[-1]
            self.table = np.broadcast_to(seeds.astype(np.uint32), self.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.batch, self.per_instance)

    @property
    def n_runs(self) -> int:
        return math.prod(self.shape)

    def locate(self, numbers: range) -> tuple[HostArray, HostArray]:
        """The instance and the seed of consecutive runs, the seed's 32 bits as an int32."""
        first, last = numbers[0] // self.per_instance, numbers[-1] // self.per_instance
        starts = np.arange(first, last + 2) * self.per_instance
        counts = np.diff(starts.clip(numbers.start, numbers.stop))

        def for_each_run(values: HostArray) -> HostArray:
            return np.broadcast_to(values, len(numbers)) if first == last else values.repeat(counts)

        if self.table is None:  # A seed has 32 bits, so the sum may wrap.
            offsets = for_each_run((numbers.start - starts[:-1]).astype(np.uint32))
            seed = np.arange(len(numbers), dtype=np.uint32) + offsets
        else:
            seed = self.table.flat[numbers.start : numbers.stop]
        return for_each_run(np.arange(first, last + 1, dtype=np.int32)), seed.view(np.int32)
