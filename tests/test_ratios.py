"""The reward-to-cost paper, and Betting."""

import jax
import numpy as np
import pandas as pd
import pytest
from cases import ROOT, assert_error_within, assert_same_runs, shared_data
from scipy import special, stats

import jaxbai as jb
from jaxbai.policies.ratio import wealth
from jaxbai.reproduce.ratio import INSTANCES, ratio_bandit

REFERENCE = pd.read_csv(ROOT / "tests/reference/ratio-reference.csv")


@pytest.mark.parametrize("variance", ["bernoulli", "0.1"])
def test_the_reference_and_the_gain_of_betting(variance):
    gains = []
    for names in (["table1", "table2"], ["table1x30"]):
        means = np.stack([INSTANCES[name] for name in names], 1)[:, :, None]
        bandit = ratio_bandit(means, None if variance == "bernoulli" else 0.1)
        rows = REFERENCE[REFERENCE["instance"].isin(names) & (REFERENCE["variance"] == variance)]
        pulls = {}
        for policy in (jb.GenieAided(bandit.xi), jb.SEUG(), jb.SEUGV(), jb.Betting()):
            name = type(policy).__name__
            table = jb.run(policy, bandit, delta=[0.1, 0.01], seeds=128).summary()
            pulls[name] = table["samples"].to_numpy()
            if name != "Betting":
                expected = rows[rows["policy"] == name].reset_index()
                error = np.hypot(table["samples_se"], expected["samples_se"])
                assert (abs(pulls[name] - expected["samples"]) <= 4 * error).all()
        assert (pulls["Betting"] < pulls["GenieAided"]).all()
        assert (pulls["Betting"] > jb.bounds.samples(bandit, [0.1, 0.01]).ravel()).all()
        gains += list(pulls["SEUGV"] / pulls["Betting"])
    assert min(gains) >= 4
    assert stats.gmean(gains) >= 5


# Mean rewards, then mean costs.
HARD = {
    "near tie": ([0.5, 0.45, 0.2], [0.5, 0.5, 0.5]),
    "tied runners-up": ([0.4, 0.5, 0.4], [0.5, 0.5, 0.5]),
    "costs near 0": ([0.5, 0.5, 0.7], [0.03, 0.01, 0.5]),
    "a zero-reward arm": ([0.0, 0.3, 0.2], [0.1, 0.5, 0.5]),
    "rewards almost always 0": ([0.005, 0.0, 0.015], [0.5, 0.5, 0.5]),
}


@pytest.mark.parametrize("variance", [None, 0.1], ids=["Bernoulli", "Gaussian"])
def test_betting_on_hard_instances(variance):
    means = np.array(list(HARD.values())[: 2 if variance else None]).swapaxes(0, 1)
    result = jb.run(
        jb.Betting(), ratio_bandit(means, variance), delta=0.3, seeds=200, max_samples=10**6
    )
    assert result.stopped.all()
    assert_error_within(result, 0.3)


@pytest.mark.parametrize("together", [True, False])
def test_betting_with_strongly_correlated_reward_and_cost(together):
    reward = np.array([0, 1, 0, 0.85, 0, 0.85])
    cost = np.tile([0.05, 1] if together else [1, 0.05], 3)
    frame = pd.DataFrame({"arm": list("aabbcc"), "reward": 40 * reward, "cost": 3 * cost})
    bandit = jb.Empirical.from_frame(frame, arm="arm", reward="reward", cost="cost")
    result = jb.run(jb.Betting(), bandit, delta=0.3, seeds=256, max_samples=10**6)
    assert result.stopped.all()
    assert_error_within(result, 0.3)


@pytest.mark.parametrize(
    ("bandit", "epsilon"),
    [
        (ratio_bandit(np.array([[0.5, 0.5, 0.39], [0.5] * 3])), 0.2),
        (ratio_bandit(np.array([[0.5, 0.5, 0.39], [0.5] * 3]), 0.1), 0.2),
        (jb.Bernoulli([0.89, 1.0, 1.0]), 0.1),
    ],
)
def test_betting_with_epsilon_stops_on_ties(bandit, epsilon):
    result = jb.run(jb.Betting(), bandit, delta=0.2, epsilon=epsilon, seeds=128, max_samples=10**6)
    assert result.stopped.all()
    assert_error_within(result, 0.2)


def test_betting_brings_back_a_best_arm_that_it_had_beaten():
    experiment = jb.Experiment(jb.Betting(), 3, jb.Bounded(0, 1), delta=0.3)
    pulls_of_best = 0
    for _ in range(20_000):
        if experiment.done:
            break
        (pull,) = experiment.ask()
        pulls_of_best += pull.arm == 0
        experiment.tell({pull.id: float(pulls_of_best > 30) if pull.arm == 0 else 0.6})
    assert experiment.best == 0


@pytest.mark.parametrize("gaussian", [False, True])
def test_the_evidence_is_below_the_true_wealth_at_every_share(gaussian):
    rng, share = np.random.default_rng(0), np.linspace(1e-4, 1 - 1e-4, 1001)[:, None]
    bets = wealth._SYMMETRIC if gaussian else wealth._BOUNDED

    def true_wealth(y, limit):
        z = np.reshape(bets.stakes, (-1, 1, 1)) * (y if gaussian else y / limit)
        growth = z - z**2 / 2 if gaussian else np.log1p(z)
        return special.logsumexp(np.reshape(bets.log_weights, (-1, 1)) + growth.sum(-1), axis=0)

    @jax.jit
    def evidence(first, second, epsilon):
        sums = [wealth.Sums(r.sum(), c.sum(), r @ r, r @ c, c @ c) for r, c in (first, second)]
        bet = *sums, epsilon, None if gaussian else 0.0
        floor, weakest = wealth.evidence(*bet)
        cells = jax.vmap(lambda cell: wealth.evidence_in_cell(*bet, cell))(np.arange(32))
        return floor, wealth.evidence_in_cell(*bet, weakest), cells.min()

    claims = []
    for epsilon in (0.0, 0.3) * 10:
        means = rng.uniform(0.05, 0.95, (2, 2, 1))
        first, second = (
            rng.normal(means, 0.3, (2, 2, 60))
            if gaussian
            else rng.beta(means, 1 - means, (2, 2, 60))
        )
        ratio = share / (1 - share) + epsilon
        other = ratio / (1 + ratio)
        truth = true_wealth((1 - share) * first[0] - share * first[1], share)
        truth += true_wealth(other * second[1] - (1 - other) * second[0], 1 - other)
        floor, at_weakest, least = evidence(first, second, epsilon)
        claims.append(floor)
        assert floor <= truth.min() + 1e-3
        assert floor - 1e-3 <= at_weakest <= least + 1e-3
    assert max(claims) > 10


def test_costs_that_average_zero_or_less_mislead_nobody():
    bandit = ratio_bandit(np.array([[0.7, 0.5], [0.01, 0.5]]), 0.1)
    for policy in (jb.GenieAided(bandit.xi), jb.SEUG(), jb.SEUGV()):
        assert_error_within(jb.run(policy, bandit, delta=0.05), 0.05)


def test_averages_stay_right_over_ten_million_pulls():
    frame = pd.DataFrame({"arm": ["a", "b"], "reward": [0.7, 0.7], "cost": [0.035, 0.035]})
    bandit = jb.Empirical.from_frame(
        frame, arm="arm", reward="reward", cost="cost", rewards=jb.Bounded(0, 1)
    )

    class Close(jb.GenieAided):
        def decide(self, problem, state, clock):
            return super().decide(problem, state, clock)[0], abs(
                state.reward.value[0] / 3.5e6 - 1
            ) < 1e-6

    result = jb.simulate(Close([1.0, 1.0], [5 * 10**6] * 2), bandit, 0, max_samples=10**7)
    assert result.arm == 1
    assert result.spend == pytest.approx(350_000, rel=1e-6)


def test_the_genie_gets_its_arms_back_after_narrowing():
    bandit = ratio_bandit(INSTANCES["table1x30"])
    policy = jb.GenieAided(4 * bandit.xi)
    expected = jax.jit(jax.vmap(lambda seed: jb.simulate(policy, bandit, seed)))(np.arange(512))
    result = jax.tree.map(lambda x: x[:512], jb.run(policy, bandit, seeds=2048))
    assert 0 < result.correct.mean() < 1
    assert_same_runs(result, expected, share=1)


def test_betting_finds_the_most_tasks_resolved_per_dollar():
    path = shared_data("swebench-runs.csv")
    bandit = jb.Empirical.from_csv(path, arm="model", reward="resolved", cost="cost")
    assert (jb.run(jb.Betting(), bandit, delta=0.05, seeds=20).label == "gpt-5-mini").all()
