from functools import partial

import numpy as np
import pytest
from cases import DEFAULT
from scipy import optimize, special

import jaxbai as jb
from jaxbai.bounds.characteristic import bernoulli_ratio_price
from jaxbai.reproduce.ratio import INSTANCES, ratio_bandit

WTCS_ERROR = partial(jb.bounds.wtcs_error, jb.WTCS(0.15))


@pytest.mark.parametrize(
    ("means", "weights", "time"),
    [
        ([0.5, 0.45, 0.43, 0.4], [0.417, 0.390, 0.136, 0.057], 989.79),
        ([0.3, 0.21, 0.2, 0.19, 0.18], [0.336, 0.251, 0.177, 0.132, 0.104], 326.64),
    ],
)
def test_the_published_weights_in_any_order(means, weights, time):
    bandit = jb.Bernoulli([means, np.roll(means, 2)])
    np.testing.assert_allclose(
        jb.bounds.optimal_weights(bandit), [weights, np.roll(weights, 2)], atol=5e-4
    )
    np.testing.assert_allclose(jb.bounds.characteristic_time(bandit), time, atol=0.005)


def test_two_arms_have_closed_forms():
    bandit = jb.Gaussian([1e6 + 0.5, 1e6], [1.0, 3.0])
    np.testing.assert_allclose(jb.bounds.optimal_weights(bandit), [0.25, 0.75], atol=1e-5)
    expected = 2 * 4**2 / 0.5**2 * np.array([0.8 * np.log(9), 0])
    np.testing.assert_allclose(jb.bounds.samples(bandit, [0.1, 0.7]), expected, rtol=1e-8)
    times = jb.bounds.characteristic_time(jb.Bernoulli([[1, 0], [0.5 + 1e-7, 0.5]]))
    np.testing.assert_allclose(times, [1 / np.log(2), 2e14], rtol=1e-6)


def test_the_bound_on_cost():
    np.testing.assert_allclose(
        jb.bounds.cost(DEFAULT, 0.01, [1, 0.01, 100]), [190.8, 60.0, 1824], rtol=3e-4
    )
    assert jb.bounds.cost(jb.Gaussian([3, 0], 10, 1)) == pytest.approx(33.5, abs=0.01)
    assert jb.bounds.cost(DEFAULT, 0.6) == 0


@pytest.mark.long
def test_tuned_policies_stay_above_the_bound_on_cost():
    costs = [0.1, 1, 10]
    tuned = [jb.tuning.tune(jb.PacedElimination(), DEFAULT, sample_cost=c).cost for c in costs]
    assert (tuned > jb.bounds.cost(DEFAULT, 0.01, costs)).all()


def test_the_ratio_bounds():
    bandit = ratio_bandit(np.stack([INSTANCES["table1"], INSTANCES["table2"]], 1))
    np.testing.assert_allclose(jb.bounds.ratio_theorem4(bandit, 0.1), [41.2, 109.7], atol=0.05)
    np.testing.assert_allclose(jb.bounds.samples(bandit, 0.1), [80, 211], atol=0.5)


def test_hardness_by_hand():
    xi = (0.8 * 0.5 - 0.1 * 0.2) / 1.6
    terms = [(s + np.sqrt(s**2 + 7 * xi / 3)) ** 2 / xi**2 for s in (0.16, 0.25)]
    bandit = ratio_bandit(np.array([[0.8, 0.1], [0.2, 0.5]]))
    assert jb.bounds.ratio_hardness(bandit) == pytest.approx((2 / xi**2, sum(terms)))


def test_the_price_of_a_ratio_is_the_least_divergence():
    for ratio, reward, cost in np.random.default_rng(0).uniform(0.01, [5, 1, 1], (20, 3)):

        def divergence(c, ratio=ratio, old=(reward, 1 - reward, cost, 1 - cost)):
            return special.rel_entr(old, [ratio * c, 1 - ratio * c, c, 1 - c]).sum()

        least = optimize.minimize_scalar(divergence, bounds=(0, min(1, 1 / ratio))).fun
        assert bernoulli_ratio_price(ratio, reward, cost) == pytest.approx(least, abs=1e-5)


def test_the_bounds_follow_minimize():
    means = np.array([0.3, 0.1, 0.25])
    lowest, mirrored = jb.Bernoulli(means, minimize=True), jb.Bernoulli(1 - means)
    np.testing.assert_allclose(jb.bounds.samples(lowest), jb.bounds.samples(mirrored), rtol=1e-6)
    for decay, bounds in (
        (0, [jb.bounds.samples, jb.bounds.optimal_weights]),
        (1, [jb.bounds.cost, jb.bounds.wtcs_cost, jb.bounds.pswse_cost, WTCS_ERROR]),
    ):
        for bound in bounds:
            lowest = jb.Gaussian(means, 2, decay, minimize=True)
            np.testing.assert_allclose(bound(lowest), bound(jb.Gaussian(-means, 2, decay)))


def test_a_floor_without_decay_widens_the_noise():
    floored, wider = jb.Gaussian([1, 0, 0.5], floor=[0, 3]), jb.Gaussian([1, 0, 0.5], [[1], [2]])
    np.testing.assert_allclose(jb.bounds.samples(floored), jb.bounds.samples(wider))


@pytest.mark.parametrize("effect", ["floor", "correlation"])
def test_the_bounds_refuse_noise_that_they_do_not_cover(effect):
    for bound in (jb.bounds.cost, jb.bounds.wtcs_cost, jb.bounds.pswse_cost, WTCS_ERROR):
        with pytest.raises(ValueError, match=f"needs {effect}=0"):
            bound(jb.Gaussian([1, 0], decay=1, **{effect: 0.5}))
    with pytest.raises(ValueError, match="needs correlation=0"):
        jb.bounds.samples(jb.Gaussian([1, 0], correlation=0.5))


def test_the_bounds_refuse_a_subclass():
    coins = jb.Bernoulli([0.2, 0.5]), jb.Bernoulli([0.5, 0.4])
    bounds = [WTCS_ERROR, *(getattr(jb.bounds, x) for x in jb.bounds.__all__ if x != "wtcs_error")]
    for kind, arguments in ((jb.Gaussian, [[1, 0]]), (jb.Bernoulli, [[1, 0]]), (jb.Ratio, coins)):
        for bound in bounds:
            with pytest.raises(TypeError, match="got Mine"):
                bound(type("Mine", (kind,), {"__module__": __name__})(*arguments))
