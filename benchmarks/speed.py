"""`jb.run` beside a scalar Numba loop on the same cores. Each figure is a ratio from one run."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import joblib
import numpy as np
import pandas as pd
from scalar import classical, decaying, race, ratios
from scipy.stats import gmean

import jaxbai as jb
from jaxbai.reproduce.classical import PUBLISHED
from jaxbai.reproduce.decaying import POINTS
from jaxbai.reproduce.ratio import INSTANCES, ratio_bandit

BASELINES = {
    "WTCS": decaying.wtcs,
    "PSWSE": decaying.pswse,
    "SuccessiveElimination": decaying.successive_elimination,
    "LUCB": decaying.lucb,
    "PacedElimination": decaying.paced,
    "GenieAided": ratios.genie,
    "SEUG": ratios.seug,
    "SEUGV": ratios.seugv,
    "Betting": ratios.betting,
    "TrackAndStop": classical.one_pull(classical.TRACKING),
    "TopTwo": classical.one_pull(classical.TOP_TWO),
    "KLLUCB": classical.kllucb,
    "Uniform": classical.one_pull(classical.UNIFORM),
    "Race": race.race,
}
NAMES = list(BASELINES)
FEW_PULLS = ["LUCB", *NAMES[8:13]]
DELTA, HORIZON, CORES = 0.01, 10**6, joblib.cpu_count()


def paper_cases():
    for name in ("PSWSE", "SuccessiveElimination", "LUCB"):
        for point in POINTS:
            yield (
                name,
                f"{point.experiment}={point.value}",
                point.bandit,
                point.sample_cost,
                100_000,
            )


def ratio_cases():
    for name in ("SEUG", "SEUGV"):
        for case, means in INSTANCES.items():
            yield name, case, ratio_bandit(means), 1.0, 50_000


def classical_cases():
    for point in (POINTS[2], POINTS[13]):
        yield "PacedElimination", f"K={point.arms}", point.bandit, 1.0, 100_000
    for name in NAMES[9:13]:
        for means in PUBLISHED:
            yield name, f"K={len(means)}", jb.Bernoulli(means), 1.0, None


def scale_cases():
    """One best arm, and the others evenly spaced from one gap below it to ten."""
    for name in NAMES:
        for arms in (2, 5, 12, 100, 1000):
            gaps = np.append(0, np.linspace(1, 10, arms - 1))
            if name in NAMES[:5]:
                bandit = jb.Gaussian(-0.5 * gaps, 10.0, 1.0)
            elif name in NAMES[5:9]:
                bandit = ratio_bandit(np.array([0.9 - 0.25 * gaps**0.5, 0.4 + 0.05 * gaps]))
            else:
                bandit = jb.Bernoulli(0.9 - 0.25 * gaps**0.5)
            yield name, arms, bandit, 1.0, None


def seconds(function):
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def measure(name, case, bandit, sample_cost, seeds, plain):
    told = {"WTCS": "gap", "GenieAided": "xi"}.get(name)
    policy = getattr(jb, name)(*([getattr(bandit, told)] if told else []))
    horizon, cap = HORIZON, 10 * HORIZON
    if name in NAMES[9:13] and bandit.n_arms == 1000:  # Whole runs take minutes: time their start.
        horizon = 8000
        cap = 1000 + 2 * horizon if name == "KLLUCB" else horizon
    loop = BASELINES[name](bandit, DELTA, sample_cost, horizon)
    settings = {"delta": DELTA, "sample_cost": sample_cost, "max_samples": cap}

    def baseline(runs):
        out = np.empty((runs, 3), np.int32)
        generators = [np.random.Generator(np.random.SFC64(core)) for core in range(CORES)]
        with ThreadPoolExecutor(CORES) as threads:
            list(threads.map(loop, generators, np.array_split(out, CORES)))
        return out

    def ours():
        return jb.run(policy, bandit, seeds=seeds, progress=False, **settings)

    baseline(CORES)
    if seeds is None:  # About half a second of the baseline's time.
        each = seconds(lambda: baseline(32))[0] / 32
        each = each if each > 1e-3 else seconds(lambda: baseline(1000))[0] / 1000
        seeds = int(np.clip(0.5 / each, 32, 10**6))
        if (
            isinstance(policy, jb.Elimination | jb.GenieAided | jb.Race) and bandit.n_arms <= 12
        ):  # Smaller jobs save compiling, and do not narrow.
            seeds = max(seeds, 2**15)
        if name in FEW_PULLS and bandit.n_arms > 12:  # Each of our steps scans every arm.
            seeds = int(np.clip(5e8 / (baseline(32)[:, 1].mean() * bandit.n_arms), 32, seeds))
    first, result = seconds(ours)
    theirs, expected = seconds(lambda: baseline(seeds))
    error = np.hypot(result.samples.std(), expected[:, 2].std()) / np.sqrt(seeds)
    if (
        abs(result.samples.mean() - expected[:, 2].mean())
        > 5 * error + 0.02 * result.samples.mean()
    ):
        raise SystemExit(
            f"{name} on {case}: {result.samples.mean()} pulls, but {expected[:, 2].mean()}"
        )

    # Turn about, so that a busy machine slows both alike.
    turns = int(np.clip(0.3 / theirs, 1, 15))
    pairs = [
        (seconds(ours)[0], seconds(lambda: baseline(seeds))[0] if turn else theirs)
        for turn in range(turns)
    ]
    warm, theirs = np.median(pairs, axis=0)
    row = {
        "policy": name,
        "case": case,
        "seeds": seeds,
        "first call": first,
        "speed": theirs / warm,
    }
    row["million pulls/s"] = result.samples.sum() / warm / 1e6
    if plain:
        mapped = jax.jit(jax.vmap(lambda seed: jb.simulate(policy, bandit, seed, **settings).cost))
        times = [seconds(lambda: mapped(np.arange(seeds)).block_until_ready())[0] for _ in range(2)]
        row["over plain vmap"] = times[1] / warm
    print(
        *(f"{value:.2f}" if isinstance(value, float) else value for value in row.values()),
        flush=True,
    )
    return row


SUITES = {
    "paper": paper_cases,
    "ratio": ratio_cases,
    "classical": classical_cases,
    "scale": scale_cases,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--only", nargs="+", help="policies, cases, or both")
    parser.add_argument("--seeds", type=int, help="runs a case; a GPU needs millions")
    parser.add_argument("--plain", action="store_true", help="also time vmap(while_loop)")
    options = parser.parse_args()
    print(f"JAX {jax.__version__} on {jax.local_devices()}; Numba on {CORES} cores")
    names = set(options.only or ()) & set(NAMES)
    cases = set(options.only or ()) - names
    table = pd.DataFrame(
        measure(name, case, bandit, cost, options.seeds or seeds, options.plain)
        for name, case, bandit, cost, seeds in SUITES[options.suite]()
        if (not names or name in names) and (not cases or str(case) in cases)
    )
    if options.suite == "scale":
        print(table.pivot_table("speed", "policy", "case", sort=False).round(2))
        print(f"K ≤ 12: geometric mean {gmean(table['speed'][table['case'] <= 12]):.2f}")
    print(table.groupby("policy", sort=False)["speed"].agg([gmean, "min"]).round(2))
    print(f"all: geometric mean {gmean(table['speed']):.2f}, least {table['speed'].min():.2f}")
