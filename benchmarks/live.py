"""What live experiments cost in time, and how well the noise guard works. Run a part at a time."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import jaxbai as jb

UNIT = jb.Bounded(0, 1)
clock = time.perf_counter


def cpu_clock():
    return time.process_time() + os.times().children_user + os.times().children_system


def seconds(function):
    began = clock()
    function()
    return clock() - began


def tie(experiment, pulls):
    """Answer so that no arm ever wins."""
    experiment.tell({pull.id: 0.5 for pull in pulls})


def median_turn(experiment, turns=300):
    return np.median([seconds(lambda: tie(experiment, experiment.ask())) for _ in range(turns)])


def steps():
    for policy in (jb.Race(), jb.Betting(), jb.PacedElimination(), jb.TrackAndStop()):
        each = median_turn(jb.Experiment(policy, 5, UNIT))
        print(f"{type(policy).__name__}: an ask and a tell take {1e3 * each:.2f} ms")


def select():
    first_call = "import jaxbai as jb, os; jb.select(lambda *_: os._exit(0), 24, jb.Bounded(0, 1))"
    taken = seconds(lambda: subprocess.run([sys.executable, "-c", first_call], check=True))
    print(f"the first call comes {taken:.1f} s after Python starts")

    for n_arms, workers in ((2, 1), (5, 1), (24, 1), (2, 8), (24, 8)):
        starts = []

        def evaluate(arm, task, starts=starts):
            starts.append(clock())
            if len(starts) == 5000:
                raise StopIteration
            return 0.5

        try:
            jb.select(evaluate, n_arms, UNIT, workers=workers, progress=False)
        except StopIteration:
            each = (starts[-1] - starts[0]) / len(starts)
        print(f"{n_arms} arms, {workers} workers: {1e3 * each:.3f} ms added to a call")

    spans = []

    def uneven(arm, task):
        rng, began = np.random.default_rng([arm, task]), time.perf_counter()
        time.sleep(0.02 * rng.lognormal())
        spans.append((began, time.perf_counter()))
        return rng.random() < 0.5 + 0.05 * arm

    jb.select(uneven, 4, UNIT, workers=8, progress=False)
    began, ended = np.transpose(spans)
    busy = (ended - began).sum() / (ended.max() - began.min()) / 8
    print(f"8 workers are {busy:.0%} busy on {len(spans):,} calls of lognormal length")


def store():
    policies = (jb.Race(), jb.Race(batch=10_000), jb.Batched(jb.Betting(), 10_000))
    for policy in (*policies, jb.Batched(jb.PacedElimination(), 2000)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "exp.db")
            experiment = jb.Experiment.open(path, policy, 5, UNIT)

            def median_tell(experiment=experiment):
                pulls = experiment.ask(100)
                return np.median([seconds(lambda p=p: tie(experiment, [p])) for p in pulls])

            tie(experiment, experiment.ask(1000))
            early, asking, telling = median_tell(), 0, 0
            for _ in range(100):
                began = clock()
                answers = {pull.id: 0.5 for pull in experiment.ask(10_000)}
                asking += clock() - began
                telling += seconds(lambda e=experiment, a=answers: e.tell(a))
            late = median_tell()
            code = f"import jaxbai as jb; repr(jb.Experiment.open({str(path)!r}).conclusion())"
            status = seconds(lambda c=code: subprocess.run([sys.executable, "-c", c], check=True))
            print(
                f"{policy}: a tell takes {1e3 * early:.2f} ms after a thousand answers and "
                f"{1e3 * late:.2f} ms after a million; batches go in at {1e6 / telling:,.0f} "
                f"answers a second, or {1e6 / (asking + telling):,.0f} with asking; a new process "
                f"has the conclusion in {status:.1f} s; the file has {path.stat().st_size >> 20} MB"
            )


def guard(runs=1000):
    """The error at δ = 0.05 with sigma understated by half, and the alarms when it is right."""
    warnings.simplefilter("ignore")
    cases = [
        (jb.PacedElimination(), [2.0, 1.5, 1.0, 0.5, 0.0], 10.0, 1.0),
        (jb.PacedElimination(), [0.3, 0.0], 1.0, 0.0),
        (jb.PacedElimination(), [0.1, 0.0], 1.0, 0.0),
        (jb.Race(), [0.3, 0.0, -0.3], 1.0, 0.0),
    ]
    rng = np.random.default_rng(0)
    for policy, means, sigma, decay in cases:
        for stated in (sigma / 2, sigma):
            outcomes = []
            for _ in range(runs):
                noise = jb.GaussianNoise(stated, decay)
                experiment = jb.Experiment(policy, len(means), noise, delta=0.05)
                while not experiment.done:
                    # A schedule that follows the drops must be asked step by step.
                    pulls = experiment.ask() if decay else experiment.ask(60 * len(means))
                    experiment.tell(
                        {
                            p.id: rng.normal(means[p.arm], sigma / p.round ** (decay / 2))
                            for p in pulls
                        }
                    )
                withheld = experiment.best is None
                outcomes.append((experiment.conclusion().leader != 0, withheld))
            wrong, withheld = np.transpose(outcomes)
            print(
                f"{type(policy).__name__} on {means}, sigma {sigma:g} stated as {stated:g}: "
                f"{wrong.mean():.1%} wrong without the guard, {(wrong & ~withheld).mean():.1%} "
                f"with it, {withheld.mean():.1%} withheld"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (steps, select, store, guard)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    arguments = parser.parse_args()
    clock = cpu_clock if arguments.cpu else clock
    parts[arguments.part]()
