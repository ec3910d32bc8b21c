"""What a user waits for, and the memory it takes. Each part is best run in a process of its own."""

import argparse
import os
import resource
import signal
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
from speed import seconds

import jaxbai as jb
from jaxbai.reproduce.ratio import INSTANCES, ratio_bandit

MEANS = np.array([2.0, 1.5, 1.0, 0.5, 0.0])
DEFAULT = jb.Gaussian(MEANS, sigma=10.0, decay=1.0)


def warm(function, turns=5):
    function()
    return np.median([seconds(function)[0] for _ in range(turns)])


def calls():
    for policy in (jb.PSWSE(), jb.LUCB()):
        first = seconds(lambda p=policy: jb.run(p, DEFAULT, seeds=100))[0]
        again = warm(lambda p=policy: jb.run(p, DEFAULT, seeds=100))
        print(f"{type(policy).__name__}, 100 seeds: first {first:.2f} s, warm {1e3 * again:.1f} ms")
    table1 = ratio_bandit(INSTANCES["table1"])
    cold = seconds(lambda: jb.run(jb.Betting(), table1, delta=0.1, seeds=10_000))[0]
    print(f"Betting, 10,000 runs of table1, compilation included: {cold:.1f} s")

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    delays = []
    for after in (0.3, 3.0):  # while compiling, and while running
        threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()
        began = time.perf_counter()
        try:
            jb.run(jb.LUCB(), jb.Gaussian([0.0, 0.0]), seeds=10**6, max_samples=10**9)
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - began - after)
    print(f"Ctrl-C is answered within {max(delays):.2f} s")


def tables():
    rng = np.random.default_rng(0)
    rows = 10**6
    log = pd.DataFrame({"arm": rng.integers(0, 50, rows), "ok": rng.random(rows) < 0.5})
    log["cost"] = rng.random(rows).round(6)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for style in ({}, {"sep": ";", "decimal": ","}):
            log.to_csv(path, index=False, **style)
            taken = seconds(
                lambda: jb.Empirical.from_csv(path, arm="arm", reward="ok", cost="cost")
            )
            print(f"a million rows {style}: {taken[0]:.1f} s")


def batches():
    def time_of(means, seeds):
        bandit = jb.Gaussian(means, 10.0, 1.0)
        return warm(lambda: jb.run(jb.PSWSE(), bandit, seeds=seeds), 3)

    many = time_of(np.tile(MEANS, (100_000, 1)), 10)
    print(
        f"100,000 instances × 10 seeds: {time_of(MEANS, 10**6) / many:.2f} of one instance's speed"
    )
    rng = np.random.default_rng(0)
    easy, hard = np.tile(4 * MEANS, (40_000, 1)), np.tile(MEANS / 8, (4000, 1))
    apart = time_of(easy, 10) + time_of(hard, 10)
    mixed = time_of(rng.permutation(np.vstack([easy, hard])), 10)
    print(f"easy and hard shuffled: {mixed / apart:.2f} of the time of the two apart")


def memory():
    peaks = []
    for runs in (10**6, 10**8):
        taken = seconds(
            lambda n=runs: jb.summarize(jb.PSWSE(), jb.Gaussian(MEANS, 1.0, 1.0), seeds=n)
        )
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(f"{runs:,} runs: {taken[0]:.1f} s")
    print(f"peak memory at 10^8 runs: {peaks[1] / peaks[0]:.2f} of that at 10^6")


def sweep():
    """Each number of arms compiles anew, and old code must not pile up."""
    for arms in range(2, 83):
        jb.run(jb.PacedElimination(), jb.Gaussian(np.arange(arms), decay=1.0), seeds=200)
        if arms % 10 == 2:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
            print(f"up to K = {arms}: peak memory {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calls, tables, batches, memory, sweep)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
