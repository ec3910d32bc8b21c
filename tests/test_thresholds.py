"""Each proven threshold against its formula in docs/policies.md, worked out again in NumPy.

A rule that errs at a small part of δ can be loosened far before an error rate shows it.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import jaxbai as jb

DELTA, K = 0.05, 4
SIGMA = np.array([1.0, 0.5, 2.0, 1.5])
GAUSSIAN = jb.Gaussian([0.0, 1.0, 0.3, -0.5], SIGMA)
DECAYING = jb.Gaussian([0.0, 0.2, 0.06, -0.1], SIGMA, decay=0.7)
COINS = jb.Bernoulli([0.3, 0.7, 0.45, 0.1])


def noises(gaussian):
    return pytest.mark.parametrize("bandit", [gaussian, COINS], ids=["Gaussian", "bounded"])


def sigma_and_decay(bandit):
    return (np.full(K, 0.5), 0) if bandit is COINS else (SIGMA, bandit.rewards.decay)


def running_mean(history, weights=1.0):
    weights = history.pulled * weights
    total = (weights * np.nan_to_num(history.rewards)).cumsum(0)
    return total / np.maximum(weights.cumsum(0), 1e-300)


def of_leader(means, values, among=True):
    """The leader's entry at each step, and a mask of the other arms."""
    leader = np.where(among, means, -np.inf).argmax(1, keepdims=True)
    return np.take_along_axis(values, leader, 1), (np.arange(means.shape[1]) != leader) & among


def assert_stops_on(history, margins, rivals, tolerance=5e-6):
    """The run ends when every rival's margin is first positive, and its report says so."""
    margin = np.where(rivals, margins, np.inf).min(1)
    settled = history.pulls.min(1) > 0
    assert history.result.stopped
    assert np.flatnonzero(settled & (margin > 0)).tolist() == [len(margin) - 1]
    reported = history.report.statistic - history.report.threshold
    np.testing.assert_allclose(reported[-10:], margin[-10:], atol=tolerance)


def assert_drops_on(history, margins, rivals):
    kept = history.pulled & ~(rivals & (margins > 0))
    np.testing.assert_array_equal(history.pulled[1:], kept[:-1])
    assert_stops_on(history, margins, rivals)


def gaps_between(means, lower, upper, among=True):
    floor, rivals = of_leader(means, lower, among)
    return floor - upper, rivals


def union_level(counts):
    return np.log(2 * K * np.maximum(counts, 1) ** 2 / DELTA)


def plain_intervals(history, bandit):
    sigma, decay = sigma_and_decay(bandit)
    variance = (history.pulled * sigma**2 / history.rounds[:, None] ** decay).cumsum(0)
    radius = np.sqrt(2 * variance * union_level(history.pulls)) / np.maximum(history.pulls, 1)
    means = running_mean(history)
    return means, means - radius, means + radius


@noises(DECAYING)
def test_wtcs(bandit):
    sigma, decay = sigma_and_decay(bandit)
    history = jb.trace(jb.WTCS(0.1), bandit, delta=DELTA, sample_cost=2.0)
    wait = (4 * sigma.max() ** 2 * K * 2 * np.log(K / DELTA) / 0.1**2) ** (1 / (1 + decay))
    expected = np.ceil(wait) + 1 + np.arange(np.ceil(wait / (K * 2)))
    np.testing.assert_array_equal(history.rounds, expected)
    assert history.pulled.all()


@noises(DECAYING)
def test_pswse(bandit):
    sigma, decay = sigma_and_decay(bandit)
    history = jb.trace(jb.PSWSE(), bandit, delta=DELTA)
    precision = history.rounds[:, None] ** decay / sigma**2
    means = running_mean(history, precision)
    radius = np.sqrt(2 * union_level(history.pulls) / precision.cumsum(0))
    assert_drops_on(history, *gaps_between(means, means - radius, means + radius, history.pulled))


@noises(DECAYING)
def test_successive_elimination(bandit):
    history = jb.trace(jb.SuccessiveElimination(), bandit, delta=DELTA)
    assert_drops_on(history, *gaps_between(*plain_intervals(history, bandit), history.pulled))


@noises(GAUSSIAN)
def test_lucb(bandit):
    history = jb.trace(jb.LUCB(), bandit, delta=DELTA)
    assert_stops_on(history, *gaps_between(*plain_intervals(history, bandit)))


def paced_margins(history, sigma, decay, delta):
    """(S − u(V))/W for each arm, and which arms are rivals."""
    weights = history.rounds[:, None] ** decay
    means = running_mean(history, weights)
    lead, rivals = of_leader(means, means, history.pulled)
    lead_sigma, _ = of_leader(means, np.broadcast_to(sigma, means.shape), history.pulled)
    variance = (lead_sigma**2 + sigma**2) * weights.cumsum(0)
    rho = 3 * (lead_sigma**2 + sigma**2) * weights[0]
    level = np.log1p(np.sqrt(1 + variance / rho) / (2 * delta / (K - 1)))
    return lead - means - np.sqrt(2 * (variance + rho) * level) / weights.cumsum(0), rivals


@noises(DECAYING)
def test_paced_elimination(bandit):
    history = jb.trace(jb.PacedElimination(), bandit, delta=DELTA)
    margins, rivals = paced_margins(history, *sigma_and_decay(bandit), 0.98 * DELTA)
    assert_drops_on(history, margins, rivals)


def test_paced_elimination_with_epsilon():
    history = jb.trace(jb.PacedElimination(), DECAYING, delta=DELTA, epsilon=0.1)
    margins, rivals = paced_margins(history, SIGMA, 0.7, 0.98 * DELTA)
    assert_stops_on(history, margins + 0.1, rivals)


def test_the_retests_of_paced_elimination():
    bandit, numbers = jb.Gaussian([1e-4, 0.0, 0.0, -4.0], SIGMA), []
    for seed in range(20):
        history = jb.trace(jb.PacedElimination(), bandit, seed, delta=DELTA, max_samples=30_000)
        # Arm 3 is pulled until it is dropped, and then again in each retest.
        edges = np.flatnonzero(np.diff(history.pulled[:, 3]))[1:] + 1
        for k, (start, end) in enumerate(zip(edges[::2], edges[1::2], strict=False), 1):
            fresh = {name: getattr(history, name)[start:end] for name in history._fields[:3]}
            share = 0.02 / (k * (k + 1))
            margins, _ = paced_margins(history._replace(**fresh), SIGMA, 0, share * DELTA)
            assert np.flatnonzero(margins[:, 3] > 0).tolist() == [end - start - 1]
            numbers.append(k)
    assert numbers.count(2) >= 10


@pytest.mark.parametrize("gaussian", [True, False])
def test_the_genie(gaussian):
    means = [0.5, 0.9, 0.2, 0.4], [0.7, 0.3, 0.5, 0.4]
    sigmas = [0.1, 0.5, 0.7, 0.2], [0.3, 0.5, 0.1, 2.0]
    bandit = jb.Ratio(*(map(jb.Gaussian, means, sigmas) if gaussian else map(jb.Bernoulli, means)))
    variance = np.array([0.25, 0.25, 0.49, 4]) if gaussian else 0.25
    history = jb.trace(jb.GenieAided(bandit.xi), bandit, delta=DELTA)
    expected = np.ceil(2 * variance * np.log(2 * K / DELTA) / bandit.xi**2)
    np.testing.assert_array_equal(history.pulls[-1], expected)


def kl(x, y):
    return special.rel_entr(x, y) + special.rel_entr(1 - x, 1 - y)


def gaussian_calibration(x):
    def bound(stake):
        g = 2 * stake * (1 - np.log(4 * stake)) + np.log(special.zeta(2 * stake))
        return (g - np.log(1 - stake) / 2 + x) / stake

    return optimize.minimize_scalar(bound, bounds=(0.5, 1), method="bounded").fun


def likelihood_margins(history, bandit, epsilon):
    """Z − β for each arm, and which arms are rivals."""
    means, counts = running_mean(history), np.maximum(history.pulls, 1)
    (lead, rivals), (lead_count, _) = of_leader(means, means), of_leader(means, counts)
    level = np.log((K - 1) / DELTA)
    if bandit is COINS:
        x = (lead_count * lead + counts * means)[None] / (lead_count + counts)
        if epsilon:
            x = np.linspace(0, 1 - epsilon, 2000)[:, None, None]
        z = (lead_count * kl(lead, x) + counts * kl(means, x + epsilon)).min(0)
        return z - level - np.log(2 * history.pulls.sum(1, keepdims=True)), rivals
    spread = SIGMA**2 / counts
    z = (lead - means + epsilon) ** 2 / (2 * (of_leader(means, spread)[0] + spread))
    penalty = 2 * np.log(4 + np.log(lead_count)) + 2 * np.log(4 + np.log(counts))
    return z - 2 * gaussian_calibration(level / 2) - penalty, rivals


@noises(GAUSSIAN)
@pytest.mark.parametrize("policy", [jb.TrackAndStop, jb.TopTwo, jb.Uniform])
def test_the_likelihood_ratio_rule(policy, bandit):
    for epsilon in (0.0,) if policy is jb.TrackAndStop else (0.0, 0.2):
        history = jb.trace(policy(), bandit, delta=DELTA, epsilon=epsilon)
        margins, rivals = likelihood_margins(history, bandit, epsilon)
        assert_stops_on(history, margins, rivals, 5e-3)


@noises(GAUSSIAN)
def test_kllucb(bandit):
    history = jb.trace(jb.KLLUCB(), bandit, delta=DELTA)
    means, *ends = plain_intervals(history, bandit)
    if bandit is COINS:
        level = union_level(history.pulls) / np.maximum(history.pulls, 1)
        inside, outside = np.stack([means, means]), np.array([0.0, 1.0])[:, None, None]
        for _ in range(40):
            ends = (inside + outside) / 2
            within = kl(means, ends) <= level
            inside, outside = np.where(within, ends, inside), np.where(within, outside, ends)
    assert_stops_on(history, *gaps_between(means, *ends))


def mixed(growth, log_weights):
    """The log-wealth with a quarter of the capital idle."""
    return np.logaddexp(np.log(0.25), np.log(0.75) + special.logsumexp(growth + log_weights, -1))


def bounded_wealth(y, least):
    """Of a bet on y, which is at least −least: a row of each for each ratio."""
    stakes = ((np.arange(400) + 0.5) / 400) ** 2
    z, counts = np.unique(y / least[:, None], axis=1, return_counts=True)
    return mixed(counts @ np.log1p(z[..., None] * stakes), -np.log(400))


def gaussian_wealth(y, sigma):
    """Of a bet on y, whose standard deviation is at most sigma."""
    spread = np.sqrt((y**2).sum(1) + 6 * sigma**2)
    z = y.sum(1) / spread
    growth = z**2 / 2 + special.log_ndtr(z) + np.log(2 * np.sqrt(6) * sigma / spread)
    return mixed(growth[:, None], 0)


def pair_wealth(history, step, bandit, epsilon):
    """The least log-wealth, over all ratios, of the bet that arm 0 is above arm 1."""
    costs = np.ones_like(history.rewards) if history.costs is None else history.costs
    (r0, c0), (r1, c1) = (
        [x[: step + 1, arm][history.pulled[: step + 1, arm]] for x in (history.rewards, costs)]
        for arm in (0, 1)
    )
    ratio = np.r_[np.linspace(r1.sum() / c1.sum() - epsilon, r0.sum() / c0.sum(), 150), 1e-3, 1e3]
    if isinstance(bandit.rewards, jb.Bounded):
        least_cost = 1 if bandit.costs is None else bandit.costs.low
        ratio = ratio[(ratio > 0) & ((ratio + epsilon) * least_cost < 1)]
        above = bounded_wealth(r0 - np.outer(ratio, c0), ratio)
        below = bounded_wealth(
            np.outer(ratio + epsilon, c1) - r1, 1 - (ratio + epsilon) * least_cost
        )
        return (above + below).min()
    ratio = np.r_[ratio, -np.geomspace(1e-9, 1e3, 30)]
    above = gaussian_wealth(r0 - np.outer(ratio, c0), 0.3 + 0.2 * abs(ratio))
    on_sign = gaussian_wealth(r0[None], 0.3)
    above = np.where(ratio < 0, np.logaddexp(above, on_sign) - np.log(2), above)
    raised = ratio + epsilon
    return (above + gaussian_wealth(np.outer(raised, c1) - r1, 0.3 + 0.2 * abs(raised))).min()


def logged_ratios():
    """Rewards between the bounds, and costs that depend on them and are at least 0.2."""
    rewards = [0.1, 0.6, 1.0, 0.0, 0.5, 0.9, 0.0, 0.0, 0.1, 0.0, 0.1, 0.0]
    frame = pd.DataFrame({"arm": np.repeat(range(K), 3), "r": rewards, "c": [1.0, 0.2, 0.7] * K})
    return jb.Empirical.from_frame(frame, arm="arm", reward="r", cost="c")


class SignedRatio(jb.Ratio):
    def check(self):
        """Mean rewards may be negative, as they may be in a live experiment."""


def gaussian_ratios(rewards, costs):
    return SignedRatio(jb.Gaussian(rewards, 0.3), jb.Gaussian(costs, 0.2))


BETS = {
    "bounded": lambda: jb.Bernoulli([0.6, 0.5, 0.0, 0.0]),
    "bounded ratios": logged_ratios,
    "Gaussian ratios": lambda: gaussian_ratios([0.6, 0.5, 0.0, 0.0], [0.5, 0.5, 1.0, 1.0]),
    "negative ratios": lambda: gaussian_ratios([-0.5, -0.6, -2.0, -2.0], [0.5] * K),
}


@pytest.mark.parametrize("epsilon", [0.0, 0.03])
@pytest.mark.parametrize("name", BETS)
def test_betting(name, epsilon):
    bandit = BETS[name]()
    shares = 2 if epsilon and not isinstance(bandit.rewards, jb.Bounded) else 1
    threshold = np.log(shares * (K - 1) / DELTA)
    for seed in (0, 2):
        history = jb.trace(jb.Betting(), bandit, seed, delta=DELTA, epsilon=epsilon)
        statistic, last = history.report.statistic, len(history.rounds) - 1
        np.testing.assert_allclose(history.report.threshold, threshold, rtol=1e-6)
        assert np.flatnonzero(statistic > threshold + 1e-5).tolist() == [last]
        # The report is of the rival, which two pulls in a row give away.
        against_arm_1 = np.flatnonzero(history.pulled[:-1, 1] & history.pulled[1:, 1])
        for step in against_arm_1[[len(against_arm_1) // 2, -3]]:
            slack = pair_wealth(history, step, bandit, epsilon) - statistic[step]
            assert 0 < slack < 2
