import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import DEFAULT

import jaxbai as jb
from jaxbai import tuning
from jaxbai.core.job import make_job
from jaxbai.tuning import descent
from jaxbai.tuning.plots import landscape
from jaxbai.tuning.smooth import instances_first


@pytest.mark.parametrize(
    ("sample_cost", "pswse", "wtcs"),
    [(0.1, (444, 415), (284, 162)), (1, (1167, 779), (493, 368)), (10, (3410, 2102), (1471, 1114))],
)
def test_tune_finds_the_known_optima(sample_cost, pswse, wtcs):
    for policy, costs in ((jb.PSWSE(), pswse), (jb.WTCS(0.5), wtcs)):
        tuned = tuning.tune(policy, DEFAULT, sample_cost=sample_cost)
        assert (tuned.baseline_cost, tuned.cost) == pytest.approx(costs, rel=0.01)
        assert type(tuned.policy.wait) is int
        assert tuned.error_interval[0] <= min(tuned.error_rate, 0.01)
    assert jb.bounds.wtcs_error(tuned.policy, jb.Gaussian([0.5, 0, 0, 0, 0], 10, 1)) <= 0.01


def test_tuning_one_setting_leaves_the_other_and_a_best_policy_is_kept():
    assert tuning.tune(jb.WTCS(0.5, wait=300), DEFAULT, over="duration").policy == jb.WTCS(
        0.5, 300, 20
    )
    assert tuning.tune(jb.WTCS(0.5, duration=20), DEFAULT, over="wait").policy.duration == 20
    best = jb.PSWSE(1, 0)  # Without decay, every idle round is wasted.
    assert tuning.tune(best, jb.Gaussian([2, 1.5, 1, 0.5, 0])).policy is best


@pytest.mark.parametrize("decay", [0.0, 0.5, 2.0])
def test_wtcs_is_the_cheapest_safe_setting_with_a_sigma_an_arm(decay):
    sigma = np.array([1.0, 2.0, 0.5])
    tuned = tuning.tune(jb.WTCS(1.0), jb.Gaussian([1.5, 0, 0], sigma, decay), delta=0.05, seeds=8)
    wait, duration = np.ix_(np.arange(20), np.arange(1, 25))
    hardest = jb.Gaussian(np.eye(3)[:, None, None], sigma, decay)
    error = jb.bounds.wtcs_error(jb.WTCS(1.0, wait, duration), hardest).max(0)
    assert tuned.cost == (wait + 4 * duration)[error <= 0.05].min()


def test_a_prior_gets_one_policy_as_good_as_the_grids():
    prior = jb.Gaussian(np.geomspace(0.3, 3, 6)[:, None] * [0, 1, -2], 6.0, 0.7)
    tuned = tuning.tune(jb.PacedElimination(), prior, sample_cost=3.0)
    over = {"pace": np.geomspace(0.1, 3, 8), "wait": np.linspace(0, 300, 11)}
    grid = tuning.grid(jb.PacedElimination(), prior, over, sample_cost=3.0, seeds=360)
    table = jb.compare(
        {"grid": grid.policy, "tuned": tuned.policy}, prior, sample_cost=3.0, seeds=5000, key=1
    )
    costs = table.groupby("policy")["cost"].mean()
    assert costs["tuned"] < 1.02 * costs["grid"]
    assert tuned.cost == pytest.approx(costs["tuned"], rel=0.03)
    assert set(tuned.history["stage"]) == {"descent", "exact"}
    assert len(landscape(grid, tuned).lines) == 5


def test_a_prior_whose_gaps_reach_zero_is_refused():
    gaps = np.append(np.linspace(0.1, 1, 199), 1.25e-7)
    with pytest.raises(ValueError, match=r"1% of the instances.*smallest gap is 1\.25e-07.*floor"):
        tuning.tune(jb.PSWSE(), jb.Gaussian(gaps[:, None] * [1, 0], 1.0, 1.0))


def test_the_grid_rules_out_unsafe_wtcs():
    grid = tuning.grid(jb.WTCS(0.5), DEFAULT, {"wait": [100, 176], "duration": [31, 32]}, seeds=1)
    assert grid.costs.tolist() == [[np.inf, np.inf], [np.inf, 368]]


class Doubling(jb.Elimination):
    """A user's own schedule and test."""

    growth: float = jb.field(default=0.1, tunable=True, minimum=1e-3)

    def interval(self, problem, clock, n_active):
        return 5 + self.growth * clock.round

    def margin(self, problem, statistics, active, clock):
        z = statistics.mean.value * jnp.sqrt(statistics.total.value) / problem.rewards.sigma
        return jnp.where(active, z, -jnp.inf).max() - z - 8


@pytest.mark.parametrize(
    "policy", [jb.PSWSE(), jb.SuccessiveElimination(), jb.PacedElimination(pace=0.8), Doubling()]
)
def test_the_surrogate_is_near_the_exact_cost(policy):
    exact = jb.run(policy, DEFAULT, sample_cost=5.0, seeds=10_000).cost.mean()
    assert tuning.surrogate(policy, DEFAULT, sample_cost=5.0, seeds=4096) == pytest.approx(
        exact, rel=0.02
    )


def test_a_users_policy_can_be_tuned():
    tuned = tuning.tune(Doubling(1.0), DEFAULT)
    assert tuned.cost < 0.9 * tuned.baseline_cost


def test_gradients_agree_with_finite_differences():
    def cost(x):
        bandit = jb.Gaussian(x[5:], x[2], x[3])
        return tuning.surrogate(
            jb.PSWSE(x[0], x[1]), bandit, sample_cost=x[4], temperature=0.1, seeds=256
        )

    x = np.array([2.5, 100, 10, 1, 1, 2, 1.5, 1, 0])
    steps = np.diag([0.02, 2, 0.05, 0.005, 0.02] + [0.005] * 4)
    up, down = jax.jit(jax.vmap(cost))(np.concatenate([x + steps, x - steps])).reshape(2, -1)
    np.testing.assert_allclose(
        jax.jit(jax.grad(cost))(x), (up - down) / (2 * steps.sum(1)), rtol=0.02
    )
    assert jax.grad(lambda wait: tuning.surrogate(jb.WTCS(0.5, wait, 3.5), DEFAULT))(9.5) == 1


def test_the_tuning_step_lowers_for_gpu_and_tpu():
    setups = instances_first(make_job(jb.PSWSE(), DEFAULT, np.full(4, 0.1), 0.0, 1.0).setup, (4,))
    axes = descent.Axes(np.ones(1), np.zeros(1), np.ones(1, bool))

    def step(position, key):
        state = descent._OPTIMISER.init(position)
        return descent._improve(position, state, setups, key, np.arange(4), 0.1, axes, ("period",))[
            0
        ]

    exported = jax.export.export(jax.jit(step), platforms=["cuda", "tpu"])
    assert exported(jnp.ones((2, 1)), np.zeros(2, np.uint32)).out_avals[0].shape == (2, 1)
