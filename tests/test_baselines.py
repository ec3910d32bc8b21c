"""The baselines, against NumPy oracles that replay a trace's rewards."""

import ast
import itertools
import math

import numpy as np
import pytest
from cases import ROOT, assert_error_within

import jaxbai as jb
from jaxbai.cli import main

MEANS, SIGMA = np.array([0.0, 1.0, 0.2, 0.6, -1.0]), np.array([1.0, 0.5, 1.2, 0.8, 1.0])
BANDIT = jb.Gaussian(MEANS, SIGMA)
BASELINES = [jb.TopTwoThompson(), jb.LilUCB(), jb.SequentialHalving(200), jb.KimNelson(0.4)]
every_baseline = pytest.mark.parametrize("policy", BASELINES, ids=lambda p: type(p).__name__)


def running_means(history):
    counts = history.pulled.cumsum(0)
    return counts, np.nancumsum(history.rewards, 0, dtype=float) / counts.clip(1)


@pytest.mark.parametrize("epsilon", [0.0, 0.2])
def test_thompson_stops_when_the_mixture_first_passes_its_threshold(epsilon):
    for seed in range(8):
        history = jb.trace(jb.TopTwoThompson(), BANDIT, seed, epsilon=epsilon)
        passed = []
        for n, mean in list(zip(*running_means(history), strict=True))[4:]:
            top = mean.argmax()
            spread, penalty = SIGMA**2 * (n + 10) / n**2, np.log1p(n / 10) / 2
            ratio = (mean[top] - mean + epsilon) ** 2 / (2 * (spread[top] + spread))
            passed.append(np.delete(ratio - penalty - penalty[top], top).min() > np.log(4 / 0.01))
        assert passed == [False] * (len(passed) - 1) + [True]
        assert history.result.arm == top


def test_thompson_gives_the_best_arm_half_and_equal_evidence_against_the_others():
    bandit = jb.Gaussian([1.0, 0.8, 0.6, 0.0, 0.0])
    result = jb.run(jb.TopTwoThompson(), bandit, delta=1e-100, seeds=100, keep="pulls")
    pulls = result.pulls.mean(0)
    assert pulls[0] / pulls.sum() == pytest.approx(0.5, abs=0.01)
    evidence = bandit.gaps[1:] ** 2 / (1 / pulls[0] + 1 / pulls[1:])
    np.testing.assert_allclose(evidence, evidence.mean(), rtol=0.05)


def test_thompson_errs_within_delta_on_near_ties():
    bandit = jb.Gaussian([0.1, 0, 0, 0, 0])
    result = jb.run(jb.TopTwoThompson(), bandit, delta=[0.5, 0.1], seeds=300, keep="pulls")
    assert_error_within(result, np.array([0.5, 0.1]))


def test_lil_ucb_pulls_the_highest_bound_and_stops_at_nine_times_the_rest():
    history = jb.trace(jb.LilUCB(), jb.Gaussian(5 * MEANS, SIGMA), delta=0.1)
    counts, means = (x[4:] for x in running_means(history))
    level = (np.sqrt(1.1) - 1) ** 2 / (4 * 201 * np.log(1.01) ** -1.01)
    upper = means + 2.2 * 1.2 * np.sqrt(2.02 * np.log(np.log(1.01 * counts) / level) / counts)
    np.testing.assert_allclose(upper[:-1][history.pulled[5:]], upper[:-1].max(1), atol=1e-4)
    dominant = counts.max(1) >= 1 + 9 * (counts.sum(1) - counts.max(1))
    assert dominant.tolist() == [False] * (len(dominant) - 1) + [True]
    assert history.result.arm == counts[-1].argmax()


@pytest.mark.parametrize(("arms", "budget"), [(5, 200), (70, 1000)])
def test_halving_keeps_the_better_half_of_each_phase(arms, budget):
    for seed in range(5):
        bandit = jb.Gaussian(np.arange(arms) / arms, np.full(arms, 2.0))
        history = jb.trace(jb.SequentialHalving(budget), bandit, seed)
        active, step = np.arange(arms), 0
        for _ in range(phases := math.ceil(math.log2(arms))):
            phase = slice(step, step := step + budget // (len(active) * phases))
            assert (history.pulled[phase] == np.isin(np.arange(arms), active)).all()
            totals = history.rewards[phase, active].sum(0)
            active = active[np.argsort(-totals)[: math.ceil(len(active) / 2)]]
        assert (len(history.rounds), history.result.arm) == (step, *active)


def test_halving_breaks_ties_evenly_and_keeps_its_budget_in_batches():
    policy = jb.Batched(jb.SequentialHalving(200), [1, 9, 500])
    result = jb.run(policy, jb.Bernoulli([1.0] * 5), epsilon=0.1, seeds=2000)
    assert (result.samples == 5 * 13 + 3 * 22 + 2 * 33).all()
    np.testing.assert_allclose(np.bincount(result.arm[0]) / 2000, 0.2, atol=0.035)


def test_kim_nelson_screens_as_published():
    gap, first, delta = 0.4, 20, 0.01
    h2 = (first - 1) * ((2 * delta / 4) ** (-2 / (first - 1)) - 1)
    for seed in range(10):
        history = jb.trace(jb.KimNelson(gap), BANDIT, seed, assume=jb.GaussianNoise())
        x, active = history.rewards.astype(float), set(range(5))
        for r in range(first, len(x) + 1):
            assert len(active) > 1
            assert set(np.flatnonzero(history.pulled[r - 1])) == active
            for i, j in itertools.permutations(list(active), 2):
                lead = x[:r, j] - x[:r, i]
                last = h2 * lead[:first].var(ddof=1) / gap**2
                if lead.mean() > max(0, gap / (2 * r) * (last - r)):
                    active.discard(i)
        assert active == {int(history.result.arm)}


class SharedNoise(jb.Bandit):
    means: jb.Array = jb.field(per_arm=True)
    own: float = 1.0
    shared: float = 0.0
    rewards = jb.GaussianNoise()

    def sample(self, state, round, rng):
        return state, self.means + self.own * rng.normal(5) + self.shared * rng.normal()


def test_kim_nelson_in_its_hardest_case_whatever_the_units_and_the_shared_noise():
    scale = np.array([1, 1, 1e-12, 1e12])
    bandit = SharedNoise(scale[:, None] * [0, 0, 0.3, 0, 0], scale, scale * [0, 30, 0, 0])
    result = jb.run(jb.KimNelson(0.3 * scale), bandit, delta=0.1, seeds=2000)
    assert_error_within(result, 0.1)
    assert result.correct.mean() < 0.96  # It is built for this case, so it has little slack.
    np.testing.assert_allclose(result.samples.mean(-1), result.samples.mean(), rtol=0.01)


def test_kim_nelson_stops_on_identical_arms():
    bandit = SharedNoise(np.tile([0, 1.0, 1, 0, 1], (4, 1)), np.zeros(4), np.zeros(4))
    result = jb.run(jb.KimNelson(np.full(4, 0.1)), bandit, epsilon=0.1, seeds=2000)
    assert result.correct.all()
    assert (result.samples == 100).all()


@every_baseline
def test_a_baseline_is_on_the_fastest_path_and_names_a_leader_before_it_stops(policy):
    assert "one CPU kernel" in jb.explain(policy, BANDIT)
    result = jb.run(jb.Batched(policy, [1, 50]), BANDIT, seeds=100, at=[5, 150])
    assert result.correct.mean(-1).min() > 0.9
    early, late = result.correct_at[0].mean(0)
    assert 0.25 < early < 0.7 < late


@every_baseline
def test_a_live_experiment_in_batches_finds_the_best_arm(policy, tmp_path):
    rng = np.random.default_rng(0)
    experiment = jb.Experiment(jb.Batched(policy, 50), 5, jb.GaussianNoise(0.1), delta=0.1)
    while not experiment.done:
        experiment.tell({p.id: rng.normal(MEANS[p.arm], 0.1) for p in experiment.ask()})
    experiment.save(tmp_path / "experiment.json")
    assert jb.Experiment.load(tmp_path / "experiment.json").best == 1


@every_baseline
@pytest.mark.parametrize("effect", ["decay", "floor", "correlation"])
def test_noise_that_changes_with_time_is_refused(policy, effect):
    with pytest.raises(ValueError, match=f"needs {effect}=0"):
        jb.run(policy, jb.Gaussian(MEANS, **{effect: 0.5}))


def test_other_refusals():
    with pytest.raises(ValueError, match="budget must be 15 or more"):
        jb.run(jb.SequentialHalving(14), BANDIT)
    with pytest.raises(ValueError, match="needs Gaussian noise"):
        jb.run(jb.KimNelson(0.01), jb.Bernoulli([0.03, 0.02]))
    with pytest.raises(ValueError, match="at most 2,000 arms"):
        jb.run(jb.KimNelson(1.0), jb.Gaussian(np.arange(2001)))
    with pytest.raises(ValueError, match="first must be"):
        jb.KimNelson(0.1, first=1)


def test_the_command_line(capsys):
    main(["run", "KimNelson:gap=0.5,first=10", "--means", "0,9,0", "--sigma", "0.01"])
    assert "30.00 ± 0.00" in capsys.readouterr().out


def test_the_baselines_import_only_public_names():
    for path in (ROOT / "jaxbai/policies/baselines").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxbai"):
                names = {alias.name for alias in node.names}
                assert names <= set(jb.__all__) or ".baselines." in node.module
