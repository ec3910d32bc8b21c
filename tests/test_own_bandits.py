"""A user's bandits, noise assumptions and statistics."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from cases import DEFAULT, ROOT, assert_same_runs, simulated
from scipy import stats

import jaxbai as jb

PAGE = (ROOT / "docs/writing-a-bandit.md").read_text(encoding="utf-8")
FROM_THE_DOCS = {"jb": jb, "jax": jax, "jnp": jnp, "np": np, "__name__": "page"}
for definition in re.findall(r"^class .*?(?=\n\n\n)", PAGE, re.DOTALL | re.MULTILINE):
    assert definition.count("\n") < 14
    exec(definition, FROM_THE_DOCS)


def from_the_docs(name, arms):
    means = np.r_[np.linspace(0.1, 1, arms - 1), 3.0]
    extra = [np.linalg.cholesky(0.5 + 0.5 * np.eye(arms))] if name == "Correlated" else []
    return FROM_THE_DOCS[name](means, *extra)


# benchmarks/paths.py has every combination.
@pytest.mark.parametrize(
    ("name", "policy", "arms"),
    [
        ("Student", jb.SuccessiveElimination(), 3),
        ("Exponential", jb.TopTwo(), 70),
        ("Correlated", jb.SuccessiveElimination(), 70),
        ("Seasonal", jb.TopTwo(), 3),
    ],
)
def test_the_manuals_bandits_give_the_same_runs_either_way(name, policy, arms):
    bandit, noise = from_the_docs(name, arms), jb.GaussianNoise(1.5)
    result = jb.run(policy, bandit, seeds=50, assume=noise)
    assert_same_runs(result, simulated(policy, bandit, np.arange(50), assume=noise), 0.96)
    assert result.correct.mean() > 0.9


class Normal(jb.Bandit):
    means: jb.Array = jb.field(per_arm=True)
    sigma: float = 1.0
    minimize: bool = jb.field(default=False, static=True)

    @property
    def rewards(self):
        return jb.GaussianNoise(np.asarray(self.sigma)[..., None])

    def sample(self, state, round, rng):
        return state, self.means + self.sigma * rng.normal(self.means.shape)


def test_a_batch_of_a_users_gaussians_is_the_built_in_one():
    means, sigma = [[1.0, 0.0, 0.5], [0.0, 0.0, 2.0]], np.array([[1.0], [2.0]])
    own = jb.run(jb.LUCB(), Normal(means, sigma), seeds=50)
    built_in = jb.run(jb.LUCB(), jb.Gaussian(means, sigma[..., None]), seeds=50)
    assert_same_runs(own, built_in)
    pd.testing.assert_frame_equal(own.summary(), built_in.summary(), rtol=0.05)


class Drifts(jb.Bandit):
    """Each run has a level of its own, which rises by 1 a step."""

    means = np.array([0.0, 0.5])

    def init(self, rng):
        return {"level": 100 * rng.normal(), "steps": 0}

    def sample(self, state, round, rng):
        level = state["level"] + state["steps"]
        return state | {"steps": state["steps"] + 1.0}, self.means + level


def test_a_bandit_keeps_its_state_and_is_not_centred():
    first, second = (jb.trace(jb.WTCS(1.0, 0, 4), Drifts(), seed).rewards for seed in (0, 1))
    np.testing.assert_allclose(first - first[0, 0], np.arange(4)[:, None] + [0, 0.5], atol=1e-4)
    assert abs(first[0, 0] - second[0, 0]) > 1


def with_sample(sample):
    return type("Mine", (Normal,), {"sample": sample})([1.0, 0.0])


def in_a_loop(self, state, round, rng):
    return state, jax.lax.fori_loop(0, 3, lambda _, x: x + rng.normal(2), self.means)


@pytest.mark.parametrize(
    ("bandit", "message"),
    [
        (with_sample(lambda self, *_: self.means), "Mine.sample must give a pair"),
        (with_sample(lambda self, *_: (None, 1.0)), "a reward for each of the 2 arms"),
        (with_sample(lambda self, *_: (1.0, self.means)), "Mine.sample must give a state"),
        (with_sample(lambda self, *_: (None, jb.Observation(1.0, 1.0))), "`costs` must be a noise"),
        (with_sample(lambda self, *_: (None, jnp.log(self.means))), "Mine.sample gave NaN"),
        (with_sample(in_a_loop), "rng cannot be called inside a JAX loop"),
        (Drifts(), r"how wide the noise is.*assume="),
    ],
)
def test_a_faulty_bandit_is_named(bandit, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jb.run(jb.PSWSE(), bandit, seeds=2)


def test_a_subclass_of_a_built_in_bandit_may_sample_in_its_own_way():
    class Reversed(jb.Gaussian):
        def sample(self, state, round, rng):
            state, rewards = super().sample(state, round, rng)
            return state, rewards[::-1]

    history = jb.trace(jb.LUCB(), Reversed([1001.0, 1000.0, 999.0], 0.01))
    assert history.result.arm == 2
    assert np.nanmax(history.rewards) == pytest.approx(1001, abs=0.1)


def test_assume_tells_the_policy_another_noise():
    bandit, sigma = jb.Gaussian([0.3, 0.0, 0.0]), np.array([[1.0], [0.3]])
    table = jb.summarize(jb.PacedElimination(), bandit, assume=jb.GaussianNoise(sigma))
    assert table["assumed_sigma"].tolist() == [1.0, 0.3]
    assert table["cost"][0] == pytest.approx(jb.run(jb.PacedElimination(), bandit).cost.mean())
    assert table["error_rate"][0] <= 0.01 < 0.1 < table["error_rate"][1]


def test_assumed_bounds_are_on_the_users_scale():
    far = jb.Gaussian([1e6 + 0.2, 1e6 + 0.8], 0.01)
    assert jb.simulate(jb.KLLUCB(), far, 0, assume=jb.Bounded(1e6, 1e6 + 1)).arm == 1


@pytest.mark.parametrize(
    "bandit",
    [
        jb.Gaussian([1e6 + 1, 1e6, 1e6 + 0.5], 0.5, minimize=True),
        jb.Bernoulli([0.7, 0.2, 0.5], minimize=True),
        Normal([1.0, 0.0, 0.5], 0.5, minimize=True),
    ],
)
def test_minimize(bandit):
    history = jb.trace(jb.SuccessiveElimination(), bandit)
    assert (history.result.arm, history.result.correct, bandit.best) == (1, True, 1)
    assert bandit.gap == pytest.approx(bandit.means[2] - bandit.means[1])
    assert np.nanmean(history.rewards[:, 1]) == pytest.approx(history.report.estimate[-1, 1])
    assert history.report.lower[-1, 1] < bandit.means[1] < history.report.upper[-1, 1]


class Earned(jb.Statistic):
    weights: jb.Array

    def init(self, step):
        return {"total": 0, "each": jb.Sum.zeros(step.problem.n_arms)}

    def update(self, value, step):
        total = value["total"] + (self.weights * step.rewards).sum()
        return {"total": total, "each": value["each"].add(step.rewards)}


def steps(problem, state, clock):
    return clock.step


def test_what_is_kept_is_what_a_trace_shows(tmp_path):
    bandit, at = jb.Gaussian([500.0, 500.5, 500.2], 0.5), [0, 2, 5, 20, 10**6]
    keep = ("pulls", "last_pulled", {"earned": Earned([1, 2, 3]), "steps": steps})
    jb.run(jb.LUCB(), bandit, seeds=100, keep=keep, at=at).save(tmp_path / "runs")
    result = jb.Result.load(tmp_path / "runs")
    history = jb.trace(jb.LUCB(), bandit, 7)
    earned = np.nansum(history.rewards, 0)
    np.testing.assert_allclose(result.kept["earned"]["each"][7], earned, rtol=1e-6)
    assert result.kept["earned"]["total"][7] == pytest.approx(earned @ [1, 2, 3], rel=1e-5)
    assert result.kept["steps"][7] == len(history.rounds)
    np.testing.assert_array_equal(result.pulls[7], history.pulls[-1])
    np.testing.assert_array_equal(result.last_pulled[7], (history.pulled.T * history.rounds).max(1))

    cut_off = jb.run(jb.LUCB(), bandit, seeds=100, max_samples=at[1:])
    np.testing.assert_array_equal(result.correct_at[:, 1:].T, cut_off.leader == 1)
    row = result.summary().iloc[0]
    assert row["error_at_5"] == pytest.approx(1 - result.correct_at[:, 2].mean())
    assert row["steps"] == pytest.approx(result.kept["steps"].mean())


def test_summarize_and_compare_average_what_is_kept():
    settings = {"at": [5, 50], "keep": {"steps": steps}, "seeds": 100}
    table = jb.compare({"a": jb.PSWSE(), "b": jb.PSWSE(1)}, DEFAULT, **settings)
    summary = jb.summarize(jb.PSWSE(), DEFAULT, **settings)
    pd.testing.assert_frame_equal(table[summary.columns][:1], summary)
    assert table["error_at_50_diff"][1] == pytest.approx(table["error_at_50"].diff()[1])
    with pytest.raises(ValueError, match="one number a run"):
        jb.summarize(jb.PSWSE(), DEFAULT, keep="pulls")


def test_the_leader_of_a_cut_off_run_is_the_same_with_fewer_arms_carried():
    rewards = jb.Bernoulli(np.r_[0.9, 0.8, np.full(48, 0.3)])
    bandit = jb.Ratio(rewards, jb.Bernoulli(np.full(50, 0.5)))
    policy = jb.GenieAided(bandit.xi, quota=np.r_[900, 900, np.full(48, 10)])
    result = jb.run(policy, bandit, seeds=64, max_samples=1000)
    expected = simulated(policy, bandit, np.arange(64), max_samples=1000)
    assert (result.leader > 1).any()
    np.testing.assert_array_equal(result.leader, expected.leader)


def test_an_interval_allows_for_runs_that_were_cut_off():
    row = jb.run(jb.PSWSE(), DEFAULT, max_samples=10).summary().iloc[0]
    assert (row["cut_off"], row["error_low"], row["error_high"]) == (1, 0, 1)
    result = jb.run(jb.PSWSE(), DEFAULT, max_samples=440)
    high = stats.binomtest(int((~result.correct).sum()), 1000).proportion_ci().high
    assert result.summary()["error_high"][0] == pytest.approx(high)


@pytest.mark.parametrize(
    "bandit",
    [
        jb.Gaussian([0.1 + 0.2, 0.3]),
        jb.Bernoulli([0.1 + 0.2, 0.3]),
        jb.Ratio(jb.Bernoulli([0.3, 0.9]), jb.Bernoulli([0.1, 0.3])),
        Normal([-0.3, -0.1 - 0.2]),
    ],
)
def test_means_that_differ_only_by_rounding_are_tied(bandit):
    with pytest.raises(ValueError, match="tie for best"):
        jb.run(jb.Betting(), bandit)


@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2026-03-28", periods=3, tz="Europe/Paris"),
        [("a", 1), ("a", 2), ("b", 0.5)],
        pd.period_range("2026-01", periods=3, freq="M"),
        pd.interval_range(0, 3),
        pd.date_range("2026-01-01", periods=3).date,
        pd.to_timedelta([1, 2, 3], "ms"),
    ],
)
def test_labels_come_back_from_a_file_unchanged(labels, tmp_path):
    frame = pd.DataFrame({"a": list(labels), "r": [0, 1, 0]})
    result = jb.run(jb.LUCB(), jb.Empirical.from_frame(frame, arm="a", reward="r"), seeds=2)
    result.save(tmp_path / "runs")
    assert repr(jb.Result.load(tmp_path / "runs").labels) == repr(tuple(labels))
