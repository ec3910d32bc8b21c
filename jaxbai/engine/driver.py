"""The host side of `run`: a job cut into chunks, which threads share."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import jax
import joblib
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxbai.core.run import Run, Setup
from jaxbai.engine.chunk import SECONDS_A_CALL, Caller, Chunk
from jaxbai.engine.kernels import compile_kernels
from jaxbai.engine.layout import Layout
from jaxbai.engine.seeds import Seeds
from jaxbai.engine.serial import Serial
from jaxbai.numerics.arrays import HostArray

cores = cache(joblib.cpu_count)  # It honours affinity and container quotas.


class Driver:
    """A job's runs, numbered instance by instance, on all local devices."""

    def __init__(self, setups: Setup, layout: Layout, seeds: Seeds, key: HostArray) -> None:
        """`setups` has the instances on its last axis, as `instances_last` gives them."""
        self.layout, self.seeds = layout, seeds
        devices = jax.local_devices(backend="cpu" if isinstance(layout.backend, Serial) else None)
        on_cpu = devices[0].platform == "cpu"
        self.n_devices = len(devices)
        # One call uses one core a device. An accelerator's second thread hides the host's work.
        self.n_threads = math.ceil(cores() / len(devices)) if on_cpu else 2
        mesh = Mesh(np.array(devices), ("runs",))
        kernels = compile_kernels(setups, layout, mesh)
        everywhere = NamedSharding(mesh, PartitionSpec())
        # Passing a small array with every call is quicker than placing it once.
        setups = jax.tree.map(
            lambda leaf: jax.device_put(leaf, everywhere) if leaf.size > 1024 else leaf, setups
        )
        self.caller = Caller(kernels, layout, setups, key[:, None])

    def drive(
        self,
        runs: range,
        deliver: Callable[[range, HostArray, Run], None],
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
            _in_threads(take_chunks, self.n_threads)
        finally:
            cancelled.set()

    def _run_chunk(
        self,
        numbers: range,
        deliver: Callable[[range, HostArray, Run], None],
        report: Callable[[int], None],
        cancelled: threading.Event,
    ) -> None:
        instance, seed = self.seeds.locate(numbers)
        chunk, unfinished = Chunk(self.caller, self.n_devices, instance, seed), len(numbers)
        for remaining in chunk.advance():
            if cancelled.is_set():
                return
            report(unfinished - remaining)
            unfinished = remaining
        deliver(numbers, instance, chunk.ended())
        chunk.release()


def _in_threads(function: Callable[[], None], copies: int) -> None:
    """Call `function` in other threads, which leaves this one free to hear Ctrl-C."""
    x64 = jax.enable_x64.value  # A `with jax.enable_x64()` block binds only its own thread.

    def call() -> None:
        with jax.enable_x64(x64):
            function()

    threads = ThreadPoolExecutor(copies)
    pending = {threads.submit(call) for _ in range(copies)}
    threads.shutdown(wait=False)
    while pending:
        done, pending = wait(pending, SECONDS_A_CALL, FIRST_EXCEPTION)
        for future in done:
            future.result()
