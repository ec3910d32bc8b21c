"""The host side of `run`: chunks of runs, shared among threads that call the pool."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cache, lru_cache, partial
from typing import Any

import jax
import joblib
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxbai.engine.job import Job, instances_last, to_device_types
from jaxbai.engine.kernels import Kernels, compile_kernels
from jaxbai.engine.layout import choose_layout
from jaxbai.engine.pool import Pool, Queue
from jaxbai.engine.seeds import Seeds
from jaxbai.engine.step import Run
from jaxbai.engine.store import UNSTARTED, Seats, Store
from jaxbai.tree import Array

_SECONDS_A_CALL = 0.1  # short enough for progress and Ctrl-C
_FIRST_BUDGET = 2**24  # arms times steps, until a call has been timed

cores = cache(joblib.cpu_count)  # It honours affinity and container quotas.


class Driver:
    """A job's runs, numbered instance by instance, on all local devices."""

    def __init__(self, job: Job, seeds: Seeds, key: Array, keep_pulls: bool = False) -> None:
        self.seeds = seeds
        devices = jax.local_devices()
        on_cpu = devices[0].platform == "cpu"
        self.n_devices = len(devices)
        # One call uses one core a device. An accelerator's second thread hides the host's work.
        self.n_threads = math.ceil(cores() / len(devices)) if on_cpu else 2
        mesh = Mesh(np.array(devices), ("runs",))

        setups = instances_last(to_device_types(job.setup), seeds.batch)
        key = np.asarray(key)[:, None]
        self.layout = choose_layout(setups, seeds.n_runs, on_cpu)
        self.kernels = _interruptibly(compile_kernels, setups, key, self.layout, keep_pulls, mesh)
        everywhere = NamedSharding(mesh, PartitionSpec())
        # Passing a small array with every call is quicker than placing it once.
        self.setups = jax.tree.map(
            lambda leaf: jax.device_put(leaf, everywhere) if leaf.size > 1024 else leaf, setups
        )
        self.key = key
        self.budgets = [
            math.ceil(_FIRST_BUDGET / (t.width * t.lanes * t.block)) for t in self.layout.tilings
        ]

    def drive(
        self,
        runs: range,
        deliver: Callable[[range, Array, Run], None],
        advance_progress: Callable[[int], Any],
    ) -> None:
        """Call `deliver(numbers, instances, ended runs)` for each chunk, from several threads."""
        capacity = self.layout.size * self.n_devices
        n_chunks = self.n_threads * math.ceil(len(runs) / (capacity * self.n_threads))
        size = max(1, math.ceil(len(runs) / max(1, n_chunks)))
        starts = iter(range(0, len(runs), size))
        cancelled, lock = threading.Event(), threading.Lock()

        def report(finished: int) -> None:
            with lock:
                advance_progress(finished)

        def take_chunks() -> None:
            while not cancelled.is_set():
                with lock:
                    start = next(starts, None)
                if start is None:
                    return
                self._run_chunk(runs[start : start + size], deliver, report, cancelled)

        try:
            _interruptibly(take_chunks, copies=self.n_threads)
        finally:
            cancelled.set()

    def _run_chunk(
        self,
        numbers: range,
        deliver: Callable[[range, Array, Run], None],
        report: Callable[[int], None],
        cancelled: threading.Event,
    ) -> None:
        spares = _spare_memory(self.kernels)
        try:
            store, seats = spares.pop()
        except IndexError:
            store, seats = self.kernels.allocate()
        instance, seed = self.seeds.locate(numbers)
        who = self._deal(instance), self._deal(seed)
        unfinished = len(numbers)
        needed = self._deal(np.full(unfinished, UNSTARTED, np.int32))
        store = store._replace(needed=needed)
        while unfinished:  # The runs that need the most arms go first.
            most = needed.max()
            rung = sum(tiling.floor >= most for tiling in self.layout.tilings)
            queue = _queue(needed > self.layout.tilings[rung].floor, *who)
            pool, busy = Pool(store, seats[rung], np.zeros_like(queue.length)), True
            while busy:
                if cancelled.is_set():
                    return
                pool, busy = self._work(rung, pool, queue)
                needed = np.array(pool.store.needed)
                remaining = int(np.count_nonzero(needed))
                report(unfinished - remaining)
                unfinished = remaining
            store, seats[rung], _ = pool
        ended = store.runs.replace(state=None, clock=store.runs.clock._replace(step=None))
        deliver(numbers, instance, jax.tree.map(partial(self._collect, len(numbers)), ended))
        spares.append((store, seats))

    def _work(self, rung: int, pool: Pool, queue: Queue) -> tuple[Pool, bool]:
        """One call of a kernel, and whether runs remain. The next is sized by this one's time."""
        budget, began = self.budgets[rung], time.perf_counter()
        pool = self.kernels.work[rung](self.setups, self.key, pool, queue, np.int32(budget))
        if busy := bool(np.array(pool.seats.taken).any()):
            scale = min(8, _SECONDS_A_CALL / (time.perf_counter() - began))
            self.budgets[rung] = max(1, round(budget * scale))
        return pool, busy

    def _deal(self, values: Array) -> Array:
        """Deal a chunk's values round the devices, a row each, and pad with zeros."""
        padded = np.zeros((self.layout.size, self.n_devices), values.dtype)
        padded.ravel()[: len(values)] = values
        return padded.T

    def _collect(self, count: int, leaf: Array) -> Array:
        """Undo `_deal`."""
        return np.asarray(leaf).swapaxes(0, 1).reshape(-1, *leaf.shape[2:])[:count]


def _queue(waiting: Array, instance: Array, seed: Array) -> Queue:
    places, length = np.zeros(waiting.shape, np.int32), np.zeros(len(waiting), np.int32)
    for device, found in enumerate(map(np.flatnonzero, waiting)):
        places[device, : len(found)], length[device] = found, len(found)
    return Queue(places, length, instance, seed)


@lru_cache(maxsize=1)
def _spare_memory(kernels: Kernels) -> list[tuple[Store, list[Seats]]]:
    """What the latest job allocated. Fresh memory takes longer to map than short runs take."""
    return []


def _interruptibly(function: Callable[..., Any], *arguments: Any, copies: int = 1) -> Any:
    """Call `function` in other threads, which leaves this one free to hear Ctrl-C."""
    x64 = jax.enable_x64.value  # A `with jax.enable_x64()` block binds only its own thread.

    def call() -> Any:
        with jax.enable_x64(x64):
            return function(*arguments)

    threads = ThreadPoolExecutor(copies)
    pending = {threads.submit(call) for _ in range(copies)}
    threads.shutdown(wait=False)
    results = []
    while pending:
        done, pending = wait(pending, _SECONDS_A_CALL, FIRST_EXCEPTION)
        results += [future.result() for future in done]
    return results[0]
