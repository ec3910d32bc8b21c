"""The reward-to-cost paper, and Betting."""

import jax
import numpy as np
import pandas as pd
import pytest
from cases import ROOT, assert_error_within, assert_same_runs, shared_data
from scipy import stats

import jaxbai as jb
from jaxbai.reproduce.ratio import INSTANCES, ratio_bandit

REFERENCE = pd.read_csv(ROOT / "tests/reference/ratio-reference.csv")


@pytest.mark.parametrize("variance", ["bernoulli", "0.1"])
@pytest.mark.long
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
    assert min(gains) >= 7
    assert stats.gmean(gains) >= (10 if variance == "bernoulli" else 9)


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


def test_betting_on_rare_events_and_their_mirror_images():
    bandit = jb.Bernoulli([[0.003, 0.0], [1.0, 0.997], [1e-4, 0.0], [1.0, 0.9999]])
    betting, top_two = (
        jb.run(policy, bandit, seeds=16, max_samples=10**6)
        for policy in (jb.Betting(), jb.TopTwo())
    )
    assert betting.correct.all()
    assert (betting.samples.mean(-1) < 1.5 * top_two.samples.mean(-1)).all()


def test_betting_on_ratios_of_rare_events():
    rare, even = [0.003, 0.001], [0.002, 0.002]
    means = np.array([(rare, [1, 1]), ([1, 1], rare), (rare, even), ([0.999, 0.997], [0.999] * 2)])
    result = jb.run(jb.Betting(), ratio_bandit(means.swapaxes(0, 1)), seeds=16, max_samples=10**6)
    assert result.correct.all()
    assert result.samples.mean(-1).max() < 100_000


def test_units_do_not_matter_to_betting_on_gaussians():
    units = np.array(
        [(1, 1), (3e6, 3e6), (5e14, 5e14), (4e-15, 4e-15), (5e14, 4e-15), (4e-15, 5e14)]
    )
    means = np.array([[1.0, 0.7, 0.2], [0.5, 0.5, 0.5]])
    sigmas = np.full((2, 8, 1), 0.3)
    sigmas[:, :6] *= units.T[..., None]
    means = means[:, None] * sigmas / 0.3
    # Then costs that are all but fixed, and means of 10³⁰ standard deviations.
    sigmas[1, 6], sigmas[:, 7], means[:, 7] = 1e-15, 1e-15, 1e15 * means[:, 7]
    bandit = jb.Ratio(*map(jb.Gaussian, means, sigmas))
    result = jb.run(jb.Betting(), bandit, seeds=64, max_samples=10**4)
    assert result.correct.all()
    pulls = result.samples.mean(-1)
    np.testing.assert_allclose(pulls[:6], pulls[0], rtol=0.1)


def live_ratio_run(policy, rewards, costs, seed):
    rng, noise = np.random.default_rng(seed), jb.GaussianNoise(0.2)
    experiment = jb.Experiment(policy, 2, noise, costs=noise, seed=seed)
    for _ in range(3000):
        if experiment.done:
            break
        experiment.tell(
            {p.id: rng.normal([rewards[p.arm], costs[p.arm]], 0.2) for p in experiment.ask()}
        )
    return experiment.best


@pytest.mark.parametrize(
    ("rewards", "costs"), [([-1, -1.1], [1, 1]), ([-1, -0.5], [2, 0.5]), ([0.1, -0.1], [1, 1])]
)
def test_betting_with_negative_mean_rewards(rewards, costs):
    assert [live_ratio_run(jb.Betting(), rewards, costs, seed) for seed in range(4)] == [0] * 4


def test_the_papers_policies_far_from_zero():
    bandit = ratio_bandit(np.array([[[9e8, 7e8], [9e14, 7e14]], [[3e8, 7e8], [3e14, 7e14]]]), 0.1)
    for policy in (jb.SEUG(), jb.SEUGV()):
        assert jb.run(policy, bandit, seeds=64, max_samples=10**4).correct.all()


def test_the_genie_keeps_its_guarantee_at_any_variance():
    # One average, the rival's cost, can reorder these ratios alone, so the bound is nearly tight.
    means = np.array([[[500.0, 1.0]], [[1.0, 0.2]]])
    bandit = ratio_bandit(means, np.array([[0.5], [4.0]]))
    assert_error_within(jb.run(jb.GenieAided(bandit.xi), bandit, delta=1e-3, seeds=500), 1e-3)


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


@pytest.mark.long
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
