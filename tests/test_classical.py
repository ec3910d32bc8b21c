import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import assert_error_within, assert_same_distribution, assert_same_runs, name_of
from scipy import special

import jaxbai as jb
from jaxbai.bounds.characteristic import kl as exact_kl
from jaxbai.numerics.divergence import kl, kl_upper
from jaxbai.policies.classical.arms import likelihood_ratios
from jaxbai.policies.classical.stopping import gaussian_calibration
from jaxbai.reproduce.classical import PUBLISHED

POLICIES = [jb.TrackAndStop(), jb.TopTwo(), jb.KLLUCB(), jb.Uniform()]


def problem_for(bandit, epsilon=0.0):
    problem = jb.Problem.of(bandit.n_arms, bandit.rewards, None, 0.1, epsilon, 1.0)
    return problem.in_run((np.uint32(0), np.uint32(1)))


@pytest.mark.parametrize("means", PUBLISHED)
@pytest.mark.parametrize("kind", [jb.TrackAndStop, jb.KLLUCB])
@pytest.mark.long
def test_the_published_table(kind, means):
    result = jb.run(kind("heuristic"), jb.Bernoulli(means), delta=0.1, seeds=10_000)
    assert result.samples.mean() == pytest.approx(PUBLISHED[means][kind.__name__], rel=0.05)


@pytest.mark.parametrize("policy", POLICIES, ids=name_of)
@pytest.mark.parametrize(
    "kind", [jb.Bernoulli, lambda means: jb.Gaussian(means, 0.4)], ids=["Bernoulli", "Gaussian"]
)
def test_hard_instances_in_either_order(policy, kind):
    bandit = kind([[0.5, 0.4, 0.4], [0.4, 0.4, 0.5], [0.0, 0.05, 0.01]])
    seeds = np.arange(1020).reshape(3, -1)
    result = jb.run(policy, bandit, delta=0.3, seeds=seeds, max_samples=300_000)
    assert_error_within(result, 0.3)
    assert_same_distribution(*result.samples[:2])
    assert (result.samples.mean(-1) > jb.bounds.samples(bandit, 0.3)).all()


@pytest.mark.parametrize(
    ("policy", "kind"), [(jb.TopTwo(), jb.Bernoulli), (jb.Uniform(), jb.Gaussian)]
)
def test_epsilon(policy, kind):
    bandit = kind([[0.5, 0.5, 0.5], [0.39, 0.7, 0.39], [1.0, 0.0, 1.0]])
    result = jb.run(policy, bandit, delta=0.2, epsilon=0.3, seeds=300, max_samples=10**6)
    assert result.stopped.all()
    assert_error_within(result, 0.2)


def test_uniform_stops_as_if_it_tested_every_rival():
    rules = jb.classical.RoundRobin(), jb.classical.LikelihoodRatio()
    coins = jb.Bernoulli([[[0.5, 0.75, 0.5, 0.45, 0]], [[0, 0, 1, 0, 0]], [[0.9, 0.9, 0, 1, 0.9]]])
    quick, full = (
        jb.run(policy, coins, epsilon=[0, 0.1], seeds=300)
        for policy in (jb.Uniform(), jb.Classical(*rules))
    )
    assert_same_runs(quick, full)


def test_z_with_epsilon_is_just_below_the_minimum():
    mean, count = np.array([0.6, 0.55, 0.0, 0.6, 0.02]), np.array([500, 30, 9, 4000, 1])
    arms = jb.classical.Arms(jnp.asarray(count), None, jnp.asarray(mean), None, None)
    z = likelihood_ratios(problem_for(jb.Bernoulli(mean), 0.05), arms, 0)
    x = np.linspace(0, 0.95, 200_001)[:, None]
    exact = (500 * exact_kl(0.6, x) + count * exact_kl(mean, x + 0.05)).min(0)
    assert (z <= exact + 1e-4).all()
    np.testing.assert_allclose(z, exact, rtol=2e-3)


@pytest.mark.parametrize(
    "bandit", [jb.Bernoulli([0.1, 0.9, 0.88, 0.0]), jb.Gaussian([0, 1, 0.9, -9], [9, 1, 0.1, 1])]
)
def test_tracking_settles_on_the_optimal_weights_in_a_few_steps(bandit):
    problem, rule = problem_for(bandit), jb.classical.Tracking()
    arms = jb.classical.Arms(None, None, jnp.asarray(bandit.means), None, None)
    weights = jax.lax.fori_loop(
        0, 12, lambda _, w: rule.refresh(problem, arms, w), rule.init(problem)
    )
    np.testing.assert_allclose(weights, jb.bounds.optimal_weights(bandit), rtol=2e-3)


def test_the_gaussian_calibration():
    assert [gaussian_calibration(x) for x in (1.0, 5.0)] == pytest.approx(
        [2.5071, 6.7573], abs=2e-4
    )


def test_kl_and_its_inverse_at_every_scale():
    p = np.array([0, 1e-6, 0.01, 0.3, 0.5, 0.9, 0.999, 1], np.float32)[:, None]
    q = (p + np.float32([1e-5, -1e-3, 0.05, -0.4])).clip(1e-7, 1 - 1e-6)
    np.testing.assert_allclose(kl(p, q), exact_kl(p.astype(float), q.astype(float)), rtol=2e-4)
    level = np.geomspace(1e-6, 30, 40, dtype=np.float32)
    upper = np.asarray(kl_upper(p, level), float)
    assert (upper <= 1).all()
    assert (
        (exact_kl(p.astype(float), (upper + 2e-7).clip(max=1)) >= 0.999 * level) | (p == 1)
    ).all()
    assert (exact_kl(p.astype(float), p + 0.998 * (upper - p)) <= 1.001 * level).all()


def test_the_mixture_inequality_holds_for_fractional_sums():
    """What carries the Bernoulli threshold over to any bounded rewards."""
    for n in (1, 2, 3, 10, 1000, 10**6):
        s = np.linspace(0, n, 1001)
        mixture = special.betaln(s + 0.5, n - s + 0.5) - np.log(np.pi)
        best = special.xlogy(s, s / n) + special.xlogy(n - s, 1 - s / n)
        assert (best - mixture <= np.log(2 * np.sqrt(n)) + 1e-9).all()


def test_rules_recombine_with_a_users_own():
    class Random(jb.classical.SamplingRule):
        def choose(self, problem, arms, memory, clock, u):
            return ((u * problem.n_arms).astype(int),)

    result = jb.run(
        jb.Classical(Random(), jb.classical.DisjointIntervals()),
        jb.Bernoulli([0.2, 0.6, 0.3]),
        keep="pulls",
    )
    assert result.correct.all()
    np.testing.assert_allclose(result.pulls.sum(0) / result.samples.sum(), 1 / 3, atol=0.005)
