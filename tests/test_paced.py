import jax
import numpy as np
import pytest
from cases import assert_error_within, assert_same_runs

import jaxbai as jb


def test_the_boundary_follows_its_formula():
    sigma = np.array([2.0, 6.0])
    history = jb.trace(
        jb.PacedElimination(2.0, 4), jb.Gaussian([1.0, 0.0], sigma, 0.5), sample_cost=3.0
    )
    np.testing.assert_array_equal(history.rounds, 4 + 7 * np.arange(1, len(history.rounds) + 1))
    weight = np.sqrt(history.rounds)
    walk = abs((weight * np.diff(history.rewards)[:, 0]).cumsum())
    variance = (sigma**2).sum() * weight.cumsum()
    rho = 3 * variance[0]
    boundary = np.sqrt(2 * (variance + rho) * np.log1p(np.sqrt(1 + variance / rho) / (2 * 0.0098)))
    np.testing.assert_allclose(
        history.report.statistic, (walk - boundary) / weight.cumsum(), atol=1e-4
    )


def test_every_run_stops_although_the_runners_up_are_tied():
    bandit = jb.Gaussian([[0.02, 0, 0, 0, 0], [0, 0, 0, 0.5, 0]], 10.0, 1.0)
    result = jb.run(jb.PacedElimination(), bandit, delta=0.1, seeds=5000)
    assert result.stopped.all()
    assert_error_within(result, 0.1)


def test_retests_are_what_stops_them_and_they_cost_little():
    class Final(jb.PacedElimination):
        def retest_due(self, state, clock):
            return False

    bandit = jb.Gaussian([[1, 0.7, -10], [0.1, 0, 0]], [[1.0], [0.5]])
    settings = {"delta": [0.01, 0.3], "seeds": 3000, "max_samples": 400_000}
    with_retests, without = (
        jb.run(p, bandit, **settings) for p in (jb.PacedElimination(), Final())
    )
    assert with_retests.stopped.all()
    assert not without.stopped[1].all()
    assert with_retests.cost[0].mean() < 1.05 * without.cost[0].mean()


@pytest.mark.long
def test_retests_give_the_same_runs_in_narrowed_tiles():
    bandit = jb.Gaussian(np.r_[np.full(15, -9.0), 0.0, 0.15], np.linspace(0.5, 1, 17))
    policy = jb.Batched(jb.PacedElimination(), 3)
    result = jax.tree.map(lambda x: x[:200], jb.run(policy, bandit, seeds=2048, keep="pulls"))
    assert (result.pulls[:, 0] > 3).mean() > 0.5  # Dropped in the first batch, and recalled.
    assert_same_runs(
        result, jax.jit(jax.vmap(lambda seed: jb.simulate(policy, bandit, seed)))(np.arange(200))
    )


def test_epsilon():
    bandit = jb.Gaussian(
        [[0.0, 0.0, 0.0], [0.0, 0.21, 0.0], [0.15, 0.3, 0.0]], [1.0, 2.0, 0.5], 0.5
    )
    result = jb.run(jb.PacedElimination(), bandit, delta=0.1, epsilon=0.2, seeds=3000)
    assert result.stopped.all()
    assert_error_within(result, 0.1)
    certain = jb.run(jb.PacedElimination(), jb.Bernoulli([1.0, 1.0, 0.0]), epsilon=0.2, seeds=100)
    assert set(certain.arm) == {0, 1}


def test_stopping_within_epsilon_never_hands_a_retest_to_the_worst_arm():
    """Arm 2 goes at once. The retest then drops arm 0, which goes on to lead the main test."""
    noise = jb.GaussianNoise(1.0)
    experiment = jb.Experiment(jb.PacedElimination(), 3, noise, delta=0.1, epsilon=0.3)
    script = {1: [0, 0, -9], 25: [-11, 0, 0], 26: [12, 0, 0]}
    while not experiment.done:
        pulls = experiment.ask()
        experiment.tell({pull.id: script.get(pull.round, [0] * 3)[pull.arm] for pull in pulls})
    assert len(pulls) == 3
    assert experiment.best == 0
