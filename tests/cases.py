"""Instances and assertions that several test files share."""

from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import stats

import jaxbai as jb

ROOT = Path(__file__).parent.parent
DEFAULT = jb.Gaussian([2.0, 1.5, 1.0, 0.5, 0.0], sigma=10.0, decay=1.0)
SHUFFLED = jb.Gaussian([1.0, 0.0, 2.0, 0.5, 1.5], sigma=[4.0, 6.0, 5.0, 3.0, 4.0], decay=0.7)

COINS = jb.Bernoulli([0.2, 0.7, 0.4])
RATIO = jb.Ratio(jb.Bernoulli([0.5, 0.9, 0.2]), jb.Bernoulli([0.7, 0.3, 0.5]))

# Every built-in policy, with a bandit that it fits.
CASES = {
    "WTCS": (jb.WTCS(0.5), SHUFFLED),
    "PSWSE": (jb.PSWSE(), SHUFFLED),
    "SuccessiveElimination": (jb.SuccessiveElimination(), SHUFFLED),
    "LUCB": (jb.LUCB(), SHUFFLED),
    "PacedElimination": (jb.PacedElimination(wait=5), SHUFFLED),
    "GenieAided": (jb.GenieAided(RATIO.xi), RATIO),
    "SEUG": (jb.SEUG(), RATIO),
    "SEUGV": (jb.SEUGV(), RATIO),
    "Betting": (jb.Betting(), RATIO),
    "TrackAndStop": (jb.TrackAndStop(), COINS),
    "TopTwo": (jb.TopTwo(), COINS),
    "KLLUCB": (jb.KLLUCB(), COINS),
    "Uniform": (jb.Uniform(), jb.Gaussian([0.0, 1.0, 0.2], [1.0, 0.5, 2.0])),
    "Race": (jb.Race(), COINS),
    "Batched": (jb.Batched(jb.TopTwo(), 7), COINS),
}
every_case = pytest.mark.parametrize(("policy", "bandit"), CASES.values(), ids=CASES)


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not beside this checkout")
    return path


def simulated(policy, bandit, seeds, **settings):
    return jax.jit(jax.vmap(lambda seed: jb.simulate(policy, bandit, seed, **settings)))(seeds)


def first(result, count):
    return jax.tree.map(lambda x: x[:count], result)


def name_of(policy):
    return type(policy).__name__


def assert_same_runs(first, second, share=0.99):
    """Equal run by run, but for rare last-bit flips at a boundary."""
    same = True
    for name in ("arm", "status", "rounds", "samples"):
        same &= np.asarray(getattr(first, name)) == np.asarray(getattr(second, name))
    assert same.mean() >= share


def assert_error_within(result, delta):
    """No instance's share of wrong or cut-off runs is significantly above delta."""
    wrong = (~result.correct).sum(-1)
    assert (stats.binom.sf(wrong - 1, result.correct.shape[-1], delta) > 1e-4).all(), wrong


def assert_same_distribution(first, second):
    assert stats.ks_2samp(first, second).pvalue > 1e-4
