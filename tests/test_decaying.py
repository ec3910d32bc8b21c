"""The decreasing-variance paper's policies, theorems and experiments."""

import numpy as np
import pandas as pd
import pytest
from cases import DEFAULT, ROOT, assert_error_within, assert_same_distribution, name_of
from scipy import integrate, stats

import jaxbai as jb
from jaxbai.cli import main

POLICIES = [jb.PSWSE(), jb.SuccessiveElimination(), jb.LUCB(), jb.PacedElimination()]


@pytest.mark.long
def test_the_reproduction_matches_the_reference(tmp_path):
    main(["reproduce", "decaying", "--out", str(tmp_path), "--seeds", "512"])
    assert len(list(tmp_path.glob("*.png"))) == 2
    table = pd.read_csv(tmp_path / "decaying.csv")
    reference = pd.read_csv(ROOT / "tests/reference/decaying-reference.csv")
    both = table.merge(reference, on=["experiment", "value", "policy"], suffixes=("", "_ref"))
    assert len(both) == 100
    for name in ("cost", "rounds", "samples"):
        error = both[f"{name}_se"] * np.sqrt(1 + 512 / 40_000)
        assert (abs(both[name] - both[f"{name}_ref"]) <= 4 * error + 1e-6).all()

    pswse, wtcs = (table[table["policy"] == name] for name in ("PSWSE", "WTCS"))
    assert (pswse["cost"] <= pswse["theorem"]).all()
    assert (wtcs["theorem"] <= wtcs["cost"]).all()

    paced = table[table["policy"] == "PacedElimination"]["cost"].to_numpy()
    assert stats.gmean(pswse["cost"] / paced) >= 2.3
    assert (pswse["cost"] / paced).min() >= 1.9
    assert stats.gmean(wtcs["cost"] / paced) > 1
    assert (table["cost"] > table["lower_bound"])[table["policy"] != "WTCS"].all()


@pytest.mark.parametrize("policy", [jb.WTCS(0.1), *POLICIES], ids=name_of)
def test_error_rate_on_hard_instances(policy):
    means = np.array([[0.1, 0, 0, 0], [0, 0, 0.1, -9], [-0.1, 0, -0.2, 0.1]])
    delta, decay = np.array([0.3, 0.05, 0.001])[:, None, None], np.array([0.5, 1.0])[:, None]
    result = jb.run(
        policy, jb.Gaussian(means, 0.5, decay), delta=delta, seeds=1500, max_samples=100_000
    )
    assert_error_within(result, delta)


@pytest.mark.parametrize("policy", [jb.WTCS(0.03), *POLICIES], ids=name_of)
def test_order_shift_and_units_do_not_matter(policy):
    means = np.array([0.03, 0.0, -0.03, -0.1])
    scale = np.array([1, 1, 1, 1e-6, 1e6])
    variants = np.array([means, means[[2, 3, 0, 1]], means + 1e6, means, means]) * scale[:, None]
    if isinstance(policy, jb.WTCS):  # Short enough to err, since its cost is fixed.
        policy = jb.WTCS(0.03 * scale, 50, 4)
    bandit = jb.Gaussian(variants, 0.3 * scale[:, None], 1.0)
    result = jb.run(policy, bandit, seeds=np.arange(20_000).reshape(5, -1))
    for cost, correct in zip(result.cost[1:], result.correct[1:], strict=True):
        assert_same_distribution(cost, result.cost[0])
        assert abs(correct.mean() - result.correct[0].mean()) <= 4 * correct.std() / np.sqrt(2000)


def test_ties_do_not_favour_low_indices():
    tied = jb.Gaussian([1.0, 1.0, 1.0, 1.0, 0.0], 1e-15)

    class Coarse(jb.WTCS):
        def decide(self, problem, state, clock):
            return clock.step == 1, problem.argmax(state.value.round())

    counts = np.bincount(jb.run(Coarse(1.0), tied, max_samples=99).arm)
    assert len(counts) == 4
    assert stats.chisquare(counts).pvalue > 1e-3


def test_wtcs_errs_as_often_as_its_formula_says():
    sigma = np.array([[3.0] * 4, [1.0, 6.0, 3.0, 0.2], [6.0, 0.5, 0.5, 0.5]])
    bandit = jb.Gaussian([0.5, 0.0, 0.2, 0.1], sigma, np.array([0.0, 1.0])[:, None])
    policy = jb.WTCS(0.3, wait=10, duration=20)
    exact = jb.bounds.wtcs_error(policy, bandit)
    simulated = 1 - jb.run(policy, bandit, seeds=50_000).correct.mean(-1)
    assert exact.min() > 0.02
    assert (abs(simulated - exact) < 4 * np.sqrt(exact * (1 - exact) / 50_000)).all()


def test_wtcs_error_against_quadrature():
    spread = 10 * np.sqrt((1 / np.arange(224, 269)).sum()) / 45

    def wrong(z):
        return stats.norm.pdf(z) * (1 - stats.norm.cdf(z + np.arange(1, 5) / 2 / spread).prod())

    expected = integrate.quad(wrong, -12, 12, epsabs=1e-13)[0]
    assert jb.bounds.wtcs_error(jb.WTCS(0.5), DEFAULT) == pytest.approx(expected, rel=1e-6)


def test_the_theorems_by_hand():
    assert jb.bounds.wtcs_cost(DEFAULT) == pytest.approx(40 * np.sqrt(5 * np.log(500)) * 2.2)
    gone = [60 / gap * np.sqrt(5 * np.log(18_000 / (0.05 * gap**2))) for gap in (0.5, 1, 1.5, 2)]
    assert jb.bounds.pswse_cost(DEFAULT) == pytest.approx(gone[0] + (gone[0] + sum(gone)) / 5)


def test_pswse_follows_its_formula_with_a_wait_and_a_sigma_an_arm():
    sigma = np.array([1.0, 3.0, 2.0])
    history = jb.trace(jb.PSWSE(3, 7), jb.Gaussian([101.0, 100.0, 100.5], sigma, 0.6), delta=0.05)
    steps = np.arange(1, len(history.rounds) + 1)
    np.testing.assert_array_equal(history.rounds, 7 + 3 * steps)
    weight = (history.rounds**0.6)[:, None]
    mean = (weight * history.rewards).cumsum(0) / weight.cumsum(0)
    radius = sigma * np.sqrt(2 * np.log(6 * steps[:, None] ** 2 / 0.05) / weight.cumsum(0))
    lead = np.take_along_axis(mean - radius, np.nanargmax(mean, 1)[:, None], 1)
    np.testing.assert_array_equal(history.pulled[1:], (mean + radius >= lead)[:-1])
    np.testing.assert_allclose(history.report.upper, mean + radius, atol=1e-4)


def test_the_default_period_rounds_halves_to_even():
    cost = np.array([0.1, 0.3, 0.5, 0.7])
    result = jb.run(jb.PSWSE(), jb.Gaussian([9.0, 0, 0, 0, 0], 1e-3), sample_cost=cost, seeds=1)
    assert result.rounds[:, 0].tolist() == [1, 2, 2, 4]
