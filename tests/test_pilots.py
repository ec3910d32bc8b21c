"""`GaussianNoise.fit`. benchmarks/pilots.py measures the error and the cost of using it."""

import numpy as np
import pandas as pd
import pytest

import jaxbai as jb
from jaxbai.cli import main

COLUMNS = {"arm": "channel", "reward": "strength", "round": "second"}


def pilot(pulls, seed=0, sigma=10.0, decay=1.0, floor=0.0, level=0.0):
    round, arm = np.divmod(np.arange(pulls) + 3, 3)
    spread = np.broadcast_to(sigma, 3)[arm] * np.sqrt(round**-decay + floor)
    strength = level + np.random.default_rng(seed).normal(arm, spread)
    return pd.DataFrame({"channel": arm, "strength": strength, "second": round})


def variance(noise, rounds):
    return noise.sigma**2 * (rounds**-noise.decay + noise.floor)


@pytest.mark.parametrize(("decay", "floor"), [(0.0, 0.0), (1.0, 0.0), (2.0, 0.01)])
def test_the_fit_is_above_the_true_variance_long_after_the_pilot(decay, floor):
    rounds, truth = np.geomspace(1, 1e6, 7), jb.GaussianNoise(10.0, decay, floor)
    fits = [
        jb.GaussianNoise.fit(pilot(45, seed, 10.0, decay, floor), **COLUMNS) for seed in range(20)
    ]
    safe = [variance(fit, rounds) >= variance(truth, rounds) for fit in fits]
    assert np.mean(safe, 0).min() >= 0.9


def test_a_long_pilot_gives_nearly_the_true_model_at_any_level():
    fit = jb.GaussianNoise.fit(pilot(3000, level=1e9), **COLUMNS)
    rounds = np.array([30.0, 100, 1000])
    assert (variance(fit, rounds) < 1.4 * 100 / rounds).all()
    assert fit.decay == pytest.approx(1, abs=0.25)


def test_the_noisiest_arm_sets_sigma():
    fit = jb.GaussianNoise.fit(pilot(600, sigma=[1.0, 1.0, 5.0], decay=0.0), **COLUMNS)
    assert variance(fit, 100.0) > 22


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (pilot(9), "at least 8 pulls beyond one an arm"),
        (pilot(30).assign(second=0), "row 0: second is '0', but rounds are whole numbers"),
        (pilot(30).assign(strength=1.0), "shows no noise"),
        (pilot(600).assign(strength=lambda log: log["strength"].ewm(span=20).mean()), "correlated"),
    ],
)
def test_a_pilot_that_cannot_be_fitted_says_why(log, message):
    with pytest.raises(ValueError, match=message):
        jb.GaussianNoise.fit(log, **COLUMNS)


def test_the_command_line_plans_from_a_pilot_and_from_a_benchmark(tmp_path, capsys):
    log = pilot(300)
    log.to_csv(tmp_path / "pilot.csv", index=False)
    file = ["--csv", str(tmp_path / "pilot.csv"), "--arm", "channel", "--reward", "strength"]
    main(["run", *file, "--round", "second", "--minimize", "--seeds", "20"])
    printed = capsys.readouterr().out
    assert f"--decay {jb.GaussianNoise.fit(log, **COLUMNS).decay:g}" in printed
    assert "Best arm, counting from 0: 0" in printed

    main(["run", *file, "--task", "second", "--minimize", "--seeds", "20"])
    printed = capsys.readouterr().out
    assert "Best in the file: 0" in printed
    assert "share of all 300 evaluations" in printed
