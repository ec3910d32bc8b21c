"""`Race`, on benchmarks, on endless tasks and on totals. benchmarks/race.py has longer checks."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from cases import assert_error_within, assert_same_runs, first, shared_data, simulated
from scipy import integrate, stats

import jaxbai as jb
from jaxbai.numerics.binomial import binomial
from jaxbai.numerics.shuffling import PASSES, Shuffle
from jaxbai.policies.race.boundaries import Contrast, radius
from jaxbai.policies.race.intervals import against_leader

RNG = np.random.default_rng(0)


def benchmark(scores, **options):
    frame = pd.DataFrame(scores).rename_axis("task").reset_index()
    return jb.Empirical.from_frame(
        frame, task="task", rewards=jb.Bounded(0, 1), totals="keep", **options
    )


def near_tie(tasks=200):
    """Arm 0 is best by one task, and the tasks that favour it are listed last."""
    scores = np.zeros((tasks, 3))
    scores[: tasks // 2 - 1, 1:], scores[tasks // 2 :, 0] = 1, 1
    return scores


def test_the_leaderboard_takes_under_a_quarter_of_its_evaluations():
    bandit = jb.Empirical.from_csv(shared_data("swebench-leaderboard.csv"), task="task")
    result = jb.run(jb.Race(), bandit, delta=0.05, seeds=2048)
    assert result.samples.mean() <= 0.23 * 12_000
    assert_error_within(result, 0.05)
    assert_same_runs(first(result, 200), simulated(jb.Race(), bandit, np.arange(200), delta=0.05))


def test_a_near_tie_in_a_misleading_order():
    result = jb.run(jb.Race(), benchmark(near_tie()), delta=[0.05, 0.3], seeds=4000)
    assert_error_within(result, np.array([0.05, 0.3]))
    assert (1 - result.correct.mean(-1) > [0.01, 0.1]).all()  # So it is a hard instance.
    assert result.rounds.max() == 200


def test_a_tie_at_the_end_names_a_tied_arm_and_a_small_epsilon_costs_little():
    scores = (RNG.random((200, 3)) < [0.6, 0.6, 0.4]).astype(float)
    scores[:, 1] = RNG.permutation(scores[:, 0])
    result = jb.run(jb.Race(), benchmark(scores), delta=[0.05, 0.05], seeds=4000)
    assert result.stopped.all()
    assert (result.arm[0] == 0).mean() == pytest.approx(0.5, abs=0.04)
    assert result.correct.mean() > 0.99
    lenient = jb.run(jb.Race(), benchmark(scores), delta=0.05, epsilon=[1e-4, 0.3], seeds=4000)
    assert lenient.samples[0].mean() < 1.05 * result.samples.mean()
    assert lenient.samples[1].mean() < 0.7 * result.samples.mean()


@pytest.mark.parametrize("replace", [False, True])
def test_the_arms_of_a_step_share_a_task_and_a_benchmark_repeats_none(replace):
    scores = np.arange(200)[:, None] / 200 + [0, 1e-4, 0]
    bandit = benchmark(scores, replace=replace)
    tasks = (jb.trace(jb.Race(), bandit, max_samples=600).rewards * 200).round()
    assert (tasks == tasks[:, :1]).all()
    assert (len(set(tasks[:, 0])) == len(tasks) >= 190) != replace


def test_other_policies_need_tasks_that_never_run_out_and_share_none():
    with pytest.raises(ValueError, match=r"tasks run out: use jb\.Race.*replace=True"):
        jb.run(jb.Betting(), benchmark(near_tie()))
    history = jb.trace(jb.WTCS(1.0, 0, 50), benchmark(near_tie(), replace=True))
    assert (history.rewards[:, 1] != history.rewards[:, 2]).any()


def test_every_order_of_the_tasks_is_equally_likely():
    def order(words):
        return Shuffle.of(words, jnp.int32(4)).at(jnp.arange(4), jnp.int32(4))

    orders = jax.jit(jax.vmap(order))(RNG.integers(0, 2**32, (24_000, 2, PASSES), np.uint32))
    distinct, counts = np.unique(orders, axis=0, return_counts=True)
    assert (np.sort(distinct) == np.arange(4)).all()
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 1e-3


class SharedEffect(jb.Bandit):
    means: jb.Array = jb.field(per_arm=True)
    sigma: jb.Array = jb.field(per_arm=True)
    shared: float = 0.0

    def sample(self, state, round, rng):
        own = self.sigma * rng.normal(self.means.shape)
        return state, self.means + self.shared * rng.normal() + own


@pytest.mark.parametrize("known", [True, False])
def test_gaussian_noise_at_near_ties_with_a_shared_effect_at_any_scale(known):
    scale, shared = np.array([1, 1, 1e-12, 1e12])[:, None], np.array([0, 1000, 0, 0])
    sigma = scale * [1.0, 3.0, 0.5]
    bandit = SharedEffect(scale * np.array([[[1e-3, 0, 0]], [[1, 0, 0.5]]]), sigma, shared)
    noise = jb.GaussianNoise(sigma if known else None)
    result = jb.run(jb.Race(), bandit, delta=0.1, assume=noise, max_samples=6000, keep="pulls")
    dropped = result.pulls[..., 0] < result.pulls.max(-1)
    assert (dropped | result.stopped & ~result.correct).mean(-1).max() < 0.12
    assert result.stopped[1].mean() > 0.95
    np.testing.assert_allclose(result.samples[1].mean(-1), result.samples[1, 0].mean(), rtol=0.03)


@pytest.mark.parametrize("noise", [jb.Bounded(0, 1), jb.GaussianNoise()], ids=repr)
def test_no_noise_identical_arms_and_arms_just_outside_epsilon(noise):
    means = np.array([[0.3, 0.5, 0.1], [0.5, 0.5, 0.5], [0.5, 0.5, 0.5], [0.449, 0.5, 0.449]])
    bandit = SharedEffect(means, np.array([0, 0, 0.1, 0.1])[:, None])
    result = jb.run(jb.Race(), bandit, delta=0.1, epsilon=0.05, assume=noise)
    assert result.stopped.all()
    assert result.correct[:3].all()
    assert result.rounds[0].max() < 40
    assert_error_within(result, 0.1)


def test_a_verdict_waits_while_the_differences_are_plainly_skewed():
    class Spike(jb.Bandit):
        """Arm 1 leads by 1. It also jumps by 9 in round 4, and by `echo` in round 5."""

        echo: float
        means = np.array([0.0, 1.0])

        def sample(self, state, round, rng):
            jump = 9 * (round == 4) + self.echo * (round == 5)
            return state, self.means * (1 + jump) + 0.3 * rng.normal(2)

    result = jb.run(jb.Race(), Spike([-7.0, 0.0]), delta=1e-4, assume=jb.GaussianNoise())
    balanced, skewed = np.median(result.rounds, axis=1)
    assert balanced < 150 < 500 < skewed


def test_wealth_must_pass_its_share_of_delta():
    """Against a replay in float64, on arms whose references are each other."""
    for seed in range(5):
        history = jb.trace(jb.Race(), jb.Bernoulli([0.6, 0.45]), seed, delta=0.05)
        differences = -np.diff(history.rewards)[:, 0]
        behind, squares = (np.cumsum(x) - x for x in (differences, differences**2))
        stakes = np.clip(0.8 * (behind + 1.5) / (squares + 2.5), 0, 0.9)
        passed = np.cumprod(1 + stakes * differences) > 1 / (0.94 * 0.05)
        assert passed.tolist() == [False] * (len(passed) - 1) + [True]


@pytest.mark.parametrize("noise", [jb.Bounded(0, 1), jb.GaussianNoise(0.5), jb.GaussianNoise()])
def test_each_boundary_is_where_its_mixture_reaches_one_over_alpha(noise):
    problem = jb.Problem.of(2, noise, None, 0.1, 0.0, 1.0)
    for n, variance, alpha in [(30, 0.2, 0.05), (500, 0.01, 1e-6), (10**6, 0.5, 0.2)]:
        variation = n * (0.5 if noise.gaussian else variance)
        contrast = Contrast(*np.array([0.0, variation, n]))
        total = n * radius(problem, contrast, np.log(alpha))

        def wealth(log_stake, n=n, total=total, variation=variation):
            stake = np.exp(log_stake)
            if noise.bounded:
                density = 6 * np.exp(-10 * stake) + 0.2 / np.sqrt(stake)
                growth = stake * total + (np.log1p(-stake) + stake) * variation
            else:
                density = 2 * stats.norm.pdf(stake, scale=np.sqrt(1 / 5))
                growth = stake * total - stake**2 * variation / 2
            return stake * density * np.exp(growth)

        if noise.has_sigma:
            peak = np.log(total / (variation + total * noise.bounded))
            top = -1e-9 if noise.bounded else 3
            mixture = integrate.quad(wealth, -40, top, points=[peak], limit=200)[0]
        else:  # Lai's two-sided mixture, of which the side against the data holds at most 1
            squares = (n + 30) * (variation + total**2 / n)
            mixture = 2 * np.sqrt(30 / (n + 30)) * (squares / (squares - total**2)) ** (n / 2) - 1
        assert 0.999 < alpha * mixture < (2.5 if noise.bounded else 1.001 + 2 * alpha)


def test_epsilon_is_certified_at_its_share_of_delta_over_the_rivals():
    bandit = jb.Gaussian([0.0, 0.0, 0.0, 0.0])
    history = jb.trace(jb.Race(), bandit, 1, delta=0.01, epsilon=0.3)
    assert history.pulled.all()
    n = np.arange(1, len(history.rounds) + 1)
    lead = np.diff(np.sort(history.rewards.cumsum(0))[:, -2:])[:, 0]
    level = np.log1p(np.sqrt(1 + n / 10) / (2 * 0.13 * 0.01 / 3))
    passed = lead + 0.3 * n > np.sqrt(4 * (n + 10) * level)
    assert passed.tolist() == [False] * (len(n) - 1) + [True]


@pytest.mark.parametrize("finite", [False, True])
def test_intervals_cover_at_every_step_together(finite):
    scores, misses = near_tie(100), 0
    problem = jb.Problem.of(3, jb.Bounded(0, 1), None, 0.9, 0.0, 1.0, 100 if finite else None)
    for _ in range(40):
        rewards = scores[RNG.choice(100, 100, replace=not finite)]
        covered = True
        for steps in (1, 3, 10, 30, 60, 99, 100):
            step, arm = np.divmod(np.arange(3 * steps), 3)
            totals = jb.Totals(np.ones(len(arm)), rewards[:steps].ravel(), np.zeros(len(arm)))
            leader = rewards[:steps].sum(0).argmax()
            found = against_leader(problem, leader, step, arm, totals)
            truth = scores.mean(0) - scores.mean(0)[leader]
            covered &= ((found.lower <= truth + 1e-8) & (truth - 1e-8 <= found.upper)).all()
        misses += not covered
        assert ((found.upper - found.lower).max() < 1e-6) == finite
    assert misses <= 2


@pytest.mark.parametrize(
    ("means", "batch", "visitors"),
    [([0.033, 0.03, 0.03, 0.029], 20_000, 346_000), ([0.11, 0.1], 2000, 40_100)],
)
def test_batches_need_few_visitors_and_err_within_delta(means, batch, visitors):
    tie = np.full(len(means), means[1]) + 1e-6 * (np.arange(len(means)) == 0)
    settings = {"delta": 0.05, "seeds": 2000, "max_samples": 300 * batch, "keep": "pulls"}
    result = jb.run(jb.Race(batch), jb.Bernoulli([means, tie]), **settings)
    assert result.samples[0].mean() <= visitors
    assert (result.samples % batch == 0).all()
    np.testing.assert_array_equal(result.pulls.sum(-1), result.samples)
    dropped = result.pulls[..., 0] < result.pulls.max(-1) - 300
    assert (dropped | result.stopped & ~result.correct).mean(-1).max() <= 0.05


def test_a_log_of_counts_plans_as_its_rates_do():
    log = pd.DataFrame({"page": ["a", "b"], "sales": [110, 100], "visitors": [1000, 1000]})
    bandit = jb.Empirical.from_frame(log, arm="page", reward="sales", count="visitors")
    result = jb.run(jb.Race(2000), bandit, seeds=100)
    assert_same_runs(result, jb.run(jb.Race(2000), jb.Bernoulli([0.11, 0.1]), seeds=100))


def test_totals_are_binomial_at_every_scale():
    draw, size = jax.jit(binomial), 50_000
    for trials in (1, 19, 21, 20_000, 10**7, 10**8):
        for chance in np.float32([1e-6, 0.03, 0.5, 0.999]):
            key = RNG.integers(0, 2**32, (2, size), np.uint32)
            successes = draw(key, np.full(size, trials, np.int32), np.full(size, chance))
            truth = stats.binom(trials, float(chance))
            values, index = np.unique(successes, return_inverse=True)
            ranks = truth.cdf(values - 1)[index] + RNG.random(size) * truth.pmf(values)[index]
            assert stats.kstest(ranks, "uniform").pvalue > 1e-4, (trials, chance)


@pytest.mark.parametrize(
    ("policy", "bandit", "message"),
    [
        (jb.Race(), SharedEffect([1.0, 0.0], [1.0]), "needs a noise model"),
        (jb.Race(), jb.Gaussian([1.0, 0.0], decay=1.0), "needs decay=0"),
        (jb.Race(2), jb.Bernoulli([0.1, 0.2, 0.3]), "give every arm a pull"),
        (jb.Race(9), benchmark(near_tie()), "leave out batch"),
        (jb.Race(9), benchmark(near_tie() / 2, replace=True), "without batch"),
        (jb.Race(5000), jb.Bernoulli(np.linspace(0, 1, 2001)), "at most 2,000 arms"),
        (jb.Batched(jb.Race(), 5), jb.Bernoulli([0.1, 0.2]), r"jb\.Race\(batch=n\)"),
    ],
)
def test_refusals(policy, bandit, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jb.run(policy, bandit)
