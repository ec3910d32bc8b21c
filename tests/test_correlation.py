"""Noise with a floor under its variance, and noise that is correlated over time."""

import numpy as np
import pytest
from cases import assert_error_within, assert_same_runs, first, simulated

import jaxbai as jb

MEANS = [2.0, 1.5, 1.0, 0.5, 0.0]


def test_the_noise_is_a_stationary_process_over_rounds():
    bandit = jb.Gaussian([0.0, 1.0], 2.0, 1.0, floor=0.1, correlation=0.8)
    policy = jb.PSWSE(period=3)
    history = jb.trace(policy, bandit, assume=jb.GaussianNoise(1e9), max_samples=40_000)
    noise = (history.rewards - [0, 1]) / (2 * np.sqrt(1 / history.rounds + 0.1))[:, None]
    assert noise.std() == pytest.approx(1, abs=0.02)
    assert (noise[1:] * noise[:-1]).mean() == pytest.approx(0.8**3, abs=0.03)
    assert abs(np.prod(noise, 1).mean()) < 0.04


def test_paced_elimination_is_cheap_and_right_and_ignoring_correlation_is_not():
    means = np.array([MEANS, [0.02, 0, 0, 0, 0]])[:, None]
    bandit = jb.Gaussian(means, 10.0, 1.0, correlation=[0.9, 0.99])
    result = jb.run(jb.PacedElimination(), bandit, delta=[[0.01], [0.1]], seeds=3000)
    assert (result.cost[0].mean(-1) <= [960, 2350]).all()
    assert result.stopped.all()
    assert_error_within(result, np.array([[0.01], [0.1]]))

    bandit = jb.Gaussian(MEANS, 10.0, 1.0, correlation=0.99)
    misled = jb.run(jb.PacedElimination(), bandit, assume=jb.GaussianNoise(10.0, 1.0), seeds=3000)
    assert 1 - misled.correct.mean() == pytest.approx(0.32, abs=0.04)


def test_the_whitened_boundary_follows_its_formula():
    bandit = jb.Gaussian([1.0, 0.0], 2.0, 0.5, floor=0.05, correlation=0.9)
    history = jb.trace(jb.PacedElimination(), bandit)
    scale = np.sqrt(history.rounds**-0.5 + 0.05)
    kept = np.r_[0, 0.9 ** np.diff(history.rounds)]
    gain, z = 1 / scale - kept / np.roll(scale, 1), np.diff(history.rewards)[:, 0] / scale
    walk = abs((gain * (z - kept * np.roll(z, 1)) / (1 - kept**2)).cumsum())
    weight = (gain**2 / (1 - kept**2)).cumsum()
    variance, rho = 8 * weight, 24 * weight[0]
    boundary = np.sqrt(2 * (variance + rho) * np.log1p(np.sqrt(1 + variance / rho) / (2 * 0.0098)))
    np.testing.assert_allclose(history.report.statistic, (walk - boundary) / weight, atol=2e-4)


@pytest.mark.long
def test_retests_under_correlation_give_the_same_runs_with_fewer_arms_carried():
    bandit = jb.Gaussian(np.r_[np.full(15, -9.0), 0.0, 0.15], floor=0.2, correlation=0.5)
    result = jb.run(jb.PacedElimination(), bandit, seeds=2048, keep="pulls")
    assert (result.pulls[:, 0] > 3).mean() > 0.5  # Dropped at once, and retested.
    assert_error_within(result, 0.01)
    assert_same_runs(first(result, 100), simulated(jb.PacedElimination(), bandit, np.arange(100)))


@pytest.mark.parametrize(
    ("policy", "effect"),
    [
        *((p, "correlation") for p in (jb.PSWSE(), jb.SuccessiveElimination(), jb.LUCB())),
        *((p, e) for p in (jb.WTCS(1.0), jb.TopTwo(), jb.Race()) for e in ("correlation", "floor")),
    ],
)
def test_a_policy_whose_proof_leaves_an_effect_out_refuses_it(policy, effect):
    with pytest.raises(ValueError, match=f"needs {effect}=0.*assume="):
        jb.run(policy, jb.Gaussian([1.0, 0.0], **{effect: 0.5}))
