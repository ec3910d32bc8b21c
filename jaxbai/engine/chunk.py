"""The host side of one chunk of runs: its queues, and its calls of the kernels."""

import math
import time
from collections.abc import Iterator
from functools import lru_cache

import jax
import numpy as np

from jaxbai.core.run import Run, Setup
from jaxbai.engine.kernels import Kernels
from jaxbai.engine.layout import Layout
from jaxbai.engine.pool import Pool, Queue
from jaxbai.engine.store import Held, Store
from jaxbai.numerics.arrays import Array, HostArray

SECONDS_A_CALL = 0.1  # short enough for progress and Ctrl-C


class Caller:
    """Calls a job's kernels, with budgets that make each call take about `SECONDS_A_CALL`."""

    def __init__(self, kernels: Kernels, layout: Layout, setups: Setup, key: HostArray) -> None:
        self.kernels, self.layout, self.fixed = kernels, layout, (setups, key)
        self.budgets = [
            math.ceil(layout.backend.first_budget / (tiling.width * tiling.lanes * tiling.block))
            for tiling in layout.tilings
        ]

    def work(self, level: int, pool: Pool, queue: Queue) -> tuple[Pool, int]:
        """Also gives how many runs the tile then holds."""
        budget, began = self.budgets[level], time.perf_counter()
        pool = self.kernels.work[level](*self.fixed, pool, queue, np.int32(budget))
        if occupied := np.count_nonzero(np.array(pool.held.taken)):
            scale = min(8, SECONDS_A_CALL / (time.perf_counter() - began))
            self.budgets[level] = int(np.clip(round(budget * scale), 1, 2**30))
        return pool, int(occupied)


class Chunk:
    """At most a store of runs for each device, dealt round them in turn."""

    def __init__(
        self, caller: Caller, n_devices: int, instance: HostArray, seed: HostArray
    ) -> None:
        self.caller, self.count = caller, len(seed)
        self.shape = (n_devices, caller.layout.size)
        self.who = self._deal(instance), self._deal(seed)
        self.spares = _spare_memory(caller.kernels)
        try:
            self.store, self.held = self.spares.pop()
        except IndexError:
            self.store, self.held = caller.kernels.allocate()

    def advance(self) -> Iterator[int]:
        """Take the runs to their ends, and after each call give how many have yet to end."""
        n_devices, size = self.shape
        tilings, level = self.caller.layout.tilings, 0
        places = np.broadcast_to(np.arange(size, dtype=np.int32), self.shape)
        lengths = (self.count + np.arange(n_devices, dtype=np.int32)[::-1]) // n_devices
        queue = Queue._make((places, lengths, np.zeros(n_devices, bool), *self.who))
        while True:
            pool, occupied = Pool._make((self.store, self.held[level], np.zeros_like(lengths))), 1
            while occupied:
                pool, occupied = self.caller.work(level, pool, queue)
                needed = np.array(pool.store.needed)
                new = (
                    0 if queue.started.any() else occupied + self.count - np.array(pool.head).sum()
                )
                yield int(np.count_nonzero(needed) + new)
            self.store, self.held[level], _ = pool
            if not (most := needed.max()):
                return
            level = sum(tiling.floor >= most for tiling in tilings)  # The widest go first.
            waiting = _listed(needed > tilings[level].floor)
            queue = Queue._make((*waiting, np.ones(n_devices, bool), *self.who))

    def ended(self) -> Run:
        """The outcomes, in the order given. They are views, valid until `release`."""

        def collect(leaf: Array) -> HostArray:
            return np.asarray(leaf).swapaxes(0, 1).reshape(-1, *leaf.shape[2:])[: self.count]

        runs = self.store.runs
        return jax.tree.map(collect, runs.replace(states=None))

    def release(self) -> None:
        """Once every run has ended the store is as good as new, and serves the next chunk."""
        self.spares.append((self.store, self.held))

    def _deal(self, values: HostArray) -> HostArray:
        padded = np.zeros(self.shape[::-1], values.dtype)
        padded.ravel()[: len(values)] = values
        return padded.T


def _listed(mask: HostArray) -> tuple[HostArray, HostArray]:
    """For each row, where it is true and how often."""
    places, lengths = np.zeros(mask.shape, np.int32), np.zeros(len(mask), np.int32)
    for row, found in enumerate(map(np.flatnonzero, mask)):
        places[row, : len(found)], lengths[row] = found, len(found)
    return places, lengths


@lru_cache(maxsize=1)
def _spare_memory(kernels: Kernels) -> list[tuple[Store, list[Held]]]:
    """What the latest job allocated. Fresh memory takes longer to map than short runs take."""
    return []
