"""The host side of `run`: chunks of runs, shared among threads that call the pool."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any

import jax
import joblib
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxbai.engine.job import Job, instances_last, to_device_types
from jaxbai.engine.kernels import choose_layout, compile_kernels
from jaxbai.engine.pool import Queue, Store
from jaxbai.engine.seeds import Seeds
from jaxbai.engine.step import Run
from jaxbai.tree import Array

_SECONDS_A_CALL = 0.1  # short enough for progress and Ctrl-C
_FIRST_BUDGET = 1024  # blocks; fewer where even the narrowest tile outgrows the cache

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
            max(1, _FIRST_BUDGET * 16 // max(16, t.width // 10)) for t in self.layout.tilings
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
        instance, seed = self.seeds.locate(numbers)
        store = self.kernels.open(self.setups, self.key, self._deal(instance), self._deal(seed))
        unfinished = len(numbers)
        needed = self._deal(np.full(unfinished, self.layout.tilings[0].width, np.int32), 0)
        real = needed > 0
        while unfinished:
            if cancelled.is_set():
                return
            store = self._work_widest(store, needed)
            needed = np.asarray(store.needed) * real
            remaining = int(np.count_nonzero(needed))
            report(unfinished - remaining)
            unfinished = remaining
        ended = store.runs.replace(state=None, clock=store.runs.clock._replace(step=None))
        deliver(numbers, instance, jax.tree.map(partial(self._collect, len(numbers)), ended))

    def _work_widest(self, store: Store, needed: Array) -> Store:
        """Spend one call on the runs that need the most arms."""
        most = needed.max()
        rung = sum(tiling.floor >= most for tiling in self.layout.tilings)
        waiting = (needed > self.layout.tilings[rung].floor).reshape(self.n_devices, -1)
        ring = np.zeros(waiting.shape, np.int32)
        length = np.zeros(self.n_devices, np.int32)
        for device, places in enumerate(map(np.flatnonzero, waiting)):
            ring[device, : len(places)], length[device] = places, len(places)
        queue = Queue(ring.ravel(), np.zeros_like(length), length)

        budget, began = self.budgets[rung], time.perf_counter()
        store, queue = self.kernels.work[rung](self.setups, store, queue, np.int32(budget))
        if np.asarray(queue.length).any():
            scale = min(8, _SECONDS_A_CALL / (time.perf_counter() - began))
            self.budgets[rung] = max(1, round(budget * scale))
        return store

    def _deal(self, values: Array, filler: int | None = None) -> Array:
        """Deal a chunk's values round the devices, padding with `filler` or the last of them."""
        shape = (self.layout.size, self.n_devices)
        padded = np.full(shape, values[-1] if filler is None else filler, values.dtype)
        padded.ravel()[: len(values)] = values
        return padded.T.ravel()

    def _collect(self, count: int, leaf: Array) -> Array:
        """Undo `_deal` on the last axis, and put the runs first."""
        by_device = np.asarray(leaf).reshape(*leaf.shape[:-1], self.n_devices, -1)
        return by_device.T.reshape(-1, *leaf.shape[:-1])[:count]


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
