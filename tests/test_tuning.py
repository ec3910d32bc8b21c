import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import DEFAULT

import jaxbai as jb
from jaxbai import tuning
from jaxbai.core.job import make_job
from jaxbai.tuning import descent
from jaxbai.tuning.instances import instances_first
from jaxbai.tuning.plots import landscape


@pytest.mark.parametrize(
    ("sample_cost", "pswse", "wtcs"),
    [(0.1, (444, 415), (284, 162)), (1, (1167, 779), (493, 368)), (10, (3410, 2102), (1471, 1114))],
)
@pytest.mark.long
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


@pytest.mark.long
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


def radius(problem, statistics, level):
    return problem.rewards.sigma * jnp.sqrt(2 * level / statistics.total.value)


class Tabled(jb.Elimination):
    """It indexes tables by the step, the round and the arms left, so it needs whole numbers."""

    intervals: jb.Array = jb.field(table=True)
    order: jb.Array = jb.field(table=True)
    period: int = jb.field(default=4, rounds=True, tunable=True, minimum=1)
    wait: int = jb.field(default=0, rounds=True, tunable=True, minimum=0)

    def interval(self, problem, clock, n_active):
        assert clock.step.dtype == clock.round.dtype == clock.samples.dtype == np.int32
        return self.period + self.intervals[self.order[clock.step % 16]] + self.order[n_active]

    def absorb(self, problem, statistics, clock, observation, repeats):
        assert clock.round.dtype == np.int32
        return super().absorb(problem, statistics, clock, observation, repeats)

    def radius(self, problem, statistics, active, clock):
        arms_left = jnp.arange(6.0)[active.sum()]
        return radius(problem, statistics, jnp.log(arms_left**4 * clock.round) - problem.log_delta)


TABLED = Tabled(np.arange(16.0) % 4, np.arange(16))


def test_the_surrogate_honours_tables_active_arms_and_whole_clocks():
    def cost(x):
        policy = TABLED.replace(period=x[0], wait=x[1])
        return tuning.surrogate(policy, DEFAULT, temperature=0.05, seeds=2048)

    periods, waits = np.array([[4, 3, 5, 4, 4], [100, 100, 100, 70, 130]])
    exact = jb.run(TABLED.replace(period=periods, wait=waits), DEFAULT, seeds=20_000).cost.mean(-1)
    slopes, value = jax.jacfwd(lambda x: (cost(x),) * 2, has_aux=True)(jnp.array([4.0, 100.0]))
    assert value == pytest.approx(exact[0], rel=0.02)
    np.testing.assert_allclose(slopes, (exact[2::2] - exact[1::2]) / [2, 60], rtol=0.1)


@pytest.mark.long
def test_a_policy_with_tables_can_be_tuned():
    grid = tuning.grid(TABLED, DEFAULT, {"wait": np.arange(16) * 40}, seeds=200)
    tuned = tuning.tune(TABLED, DEFAULT, over="wait", seeds=200)
    assert tuned.cost == pytest.approx(grid.costs.min(), rel=0.03)
    assert tuned.cost < tuned.baseline_cost - 5 * tuned.baseline_se
    np.testing.assert_array_equal(tuned.policy.order, TABLED.order)


class Narrow(jb.Elimination):
    level: float = jb.field(default=12.0, tunable=True, minimum=1e-3)
    wait: int = jb.field(default=0, rounds=True, tunable=True, minimum=0)

    def radius(self, problem, statistics, active, clock):
        return radius(problem, statistics, self.level)


class NarrowByPrepare(Narrow):
    derived: float = 0.0

    def prepare(self, problem):
        return self.replace(derived=np.sqrt(self.level))

    def radius(self, problem, statistics, active, clock):
        return radius(problem, statistics, self.derived**2)


class NarrowByAbsorb(Narrow):
    def absorb(self, problem, statistics, clock, observation, repeats):
        return super().absorb(problem, statistics, clock, observation, repeats / self.level)

    def radius(self, problem, statistics, active, clock):
        return radius(problem, statistics, 1.0)


@pytest.mark.parametrize("policy", [Narrow(), NarrowByPrepare(), NarrowByAbsorb()])
def test_a_setting_that_moves_the_boundary_is_refused(policy):
    with pytest.raises(ValueError, match=r"level takes part in the test.*trust='level'"):
        tuning.tune(policy, DEFAULT)
    with pytest.raises(ValueError, match="level takes part in the test"):
        tuning.grid(policy, DEFAULT, {"wait": [0, 100], "level": [0.01, 12]})


def test_a_trusted_setting_is_tried_but_plain_errors_still_rule_a_value_out():
    grid = tuning.grid(Narrow(), DEFAULT, {"level": [0.01, 6, 12]}, trust="level", seeds=200)
    assert grid.policy.level == 6


class Skipping(Narrow):
    def select(self, problem, state, clock, u):
        return jb.Pull(clock.round + 50 + self.wait, state.active)


class Forgetful(Narrow):
    def absorb(self, problem, statistics, clock, observation, repeats):
        return super().absorb(problem, statistics, clock, observation, 1)


class Hasty(jb.WTCS):
    def decide(self, problem, state, clock):
        return clock.step > 0, problem.argmax(state.value)


class Squaring(Narrow):
    def absorb(self, problem, statistics, clock, observation, repeats):
        squares = statistics.total.add(repeats * (observation.reward**2).mean())
        averages = super().absorb(problem, statistics, clock, observation, repeats)
        return averages.replace(total=squares)


def test_statistics_that_need_every_step_have_no_surrogate():
    for policy in (Forgetful(), Squaring()):
        with pytest.raises(ValueError, match="absorb needs each step's own rewards"):
            tuning.surrogate(policy, DEFAULT)


@pytest.mark.parametrize(("policy", "method"), [(Skipping(), "select"), (Hasty(0.5), "decide")])
def test_a_method_that_the_surrogate_would_get_wrong_is_refused(policy, method):
    for function in (tuning.surrogate, tuning.tune):
        with pytest.raises(TypeError, match=rf"{type(policy).__name__}\.{method}"):
            function(policy, DEFAULT)


def test_tuned_wtcs_is_safe_where_a_quieter_best_arm_errs_more():
    sigma = np.full((2, 50), 10.0)
    sigma[1, 0] = 0.5
    prior = jb.Gaussian(np.eye(50)[0], sigma, 1.0)
    tuned = tuning.tune(jb.WTCS(1.0), prior, delta=0.7, sample_cost=0.01, seeds=2)
    assert 0.6 < jb.bounds.wtcs_error(tuned.policy, prior).max() <= 0.7


def test_the_surrogate_follows_correlation_floors_and_minimize():
    policy, means = jb.PacedElimination(), [0.0, 0.5, 1.0, 1.5, 3.0]
    floors, correlations = np.array([[0, 0, 0.01, 0.002], [0.9, 0.99, 0, 0.9]])
    exact = jb.run(policy, jb.Gaussian(means, 10, 1, floors, correlations, True), seeds=4000)
    for floor, correlation, cost in zip(floors, correlations, exact.cost.mean(-1), strict=True):
        bandit = jb.Gaussian(means, 10, 1, [floor], [correlation], minimize=True)
        assert tuning.surrogate(policy, bandit, seeds=4096) == pytest.approx(cost, rel=0.04)


@pytest.mark.long
def test_tune_matches_a_grid_under_correlation_and_a_floor():
    bandit = jb.Gaussian([0.0, 0.5, 1.0, 1.5, 3.0], 10, 1, 0.002, 0.9, minimize=True)
    tuned = tuning.tune(jb.PacedElimination(pace=0.1), bandit)
    over = {"pace": [0.3, 0.6, 1, 2], "wait": [0, 100, 200, 400]}
    assert tuned.cost < 1.04 * tuning.grid(jb.PacedElimination(), bandit, over).costs.min()
    assert tuned.cost < 0.8 * tuned.baseline_cost
