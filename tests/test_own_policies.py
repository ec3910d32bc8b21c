"""A user's policy gives the runs that `simulate` gives, or is refused in words."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import assert_same_runs, first, simulated

import jaxbai as jb

THREE = jb.Gaussian([0.0, 0.9, 0.3], 0.3)
MANY = jb.Gaussian(np.r_[np.linspace(-9, 0, 48), 1.0], np.linspace(2, 0.5, 49))


class IndexesTheLeader(jb.Elimination):
    def margin(self, problem, statistics, active, clock):
        means = statistics.mean.value
        leader = problem.argmax(jnp.where(active, means, -jnp.inf))
        return means[leader] - means - 9 / jnp.sqrt(statistics.total.value)


class PoolsTheArms(jb.Elimination):
    def radius(self, problem, statistics, active, clock):
        return 4 * problem.rewards.sigma.mean(keepdims=True) / jnp.sqrt(statistics.total.value)


class CountsTheArms(jb.Elimination):
    def radius(self, problem, statistics, active, clock):
        return problem.rewards.sigma * jnp.sqrt(active.shape[0] / statistics.total.value)


class KeepsADict(jb.Elimination):
    def start(self, problem):
        return {"sum": jnp.zeros(problem.n_arms, int)}

    def absorb(self, problem, statistics, clock, observation, repeats):
        return {"sum": statistics["sum"] + observation.reward}

    def margin(self, problem, statistics, active, clock):
        sums = statistics["sum"]
        return jnp.where(active, sums, -jnp.inf).max() - sums - 9 * jnp.sqrt(clock.step)


class ArmByArm(jb.Elimination):
    widths: jb.Array = jb.field(table=True)

    def radius(self, problem, statistics, active, clock):
        width = self.widths[jnp.minimum(clock.step, len(self.widths) - 1)]
        return width * problem.rewards.sigma / jnp.sqrt(statistics.total.value)


@pytest.mark.parametrize(
    ("policy", "narrows"),
    [
        (IndexesTheLeader(), False),
        (PoolsTheArms(), False),
        (KeepsADict(), False),
        (ArmByArm(np.linspace(5, 3, 16)), True),
    ],
    ids=["index", "pool", "dict", "table"],
)
def test_an_elimination_on_many_arms(policy, narrows):
    result = jb.run(policy, MANY, seeds=64, max_samples=20_000)
    assert result.cost.shape == (64,)
    assert result.correct.all()
    assert_same_runs(result, simulated(policy, MANY, np.arange(64)), 0.98)
    assert ("stops carrying" in jb.explain(policy, MANY)) == narrows


def test_reading_a_shape_rules_out_narrowing():
    assert "not known to be safe" in jb.explain(CountsTheArms(), MANY)
    assert "would not pay" in jb.explain(jb.PSWSE(), THREE)


class Sums(jb.Policy):
    """Three pulls of every arm, from a state of integers."""

    def init(self, problem):
        return jnp.full(problem.n_arms, 0)

    def select(self, problem, state, clock, u):
        return jb.Pull(clock.round + 1, problem.arms >= 0)

    def update(self, problem, state, clock, pull, observation):
        return state + pull.spread(problem.n_arms, observation.reward)[1]

    def decide(self, problem, state, clock):
        return clock.step == 3, problem.argmax(state)


def test_a_state_is_never_cut_to_the_type_that_init_gave():
    assert jb.run(Sums(), jb.Gaussian([0.0, 0.3, 0.1], 0.01), seeds=100).correct.all()
    for seed in range(5):
        experiment = jb.Experiment(Sums(), 3, jb.Bounded(0, 1), seed=seed)
        while not experiment.done:
            experiment.tell({pull.id: [0, 0.3, 0.1][pull.arm] for pull in experiment.ask()})
        assert experiment.best == 1


class Breaks(Sums):
    """It breaks the protocol in its second step, in the way that `how` picks."""

    how: int

    def select(self, problem, state, clock, u):
        late = jnp.where(clock.step == 1, self.how, -1)
        nan = problem.argmax(state * jnp.nan)
        second = jnp.select([late == 0, late == 1, late == 2, late == 3], [7, -1, nan, 0], 1)
        return jb.Pull.of(jnp.where(late == 4, 2, clock.round + 5), 0, second)

    def decide(self, problem, state, clock):
        scores = state * jnp.where(self.how == 5, jnp.nan, 1)
        return clock.step == 3, jnp.where(self.how == 6, 7, problem.argmax(scores))


BREACHES = [
    *["select pulled an arm that does not exist"] * 3,
    "select pulled one arm twice",
    "select went back in time",
    *["decide stopped on an arm that does not exist"] * 2,
]


@pytest.mark.parametrize(("how", "message"), enumerate(BREACHES))
def test_a_breach_of_the_protocol_is_never_an_answer(how, message, tmp_path):
    result = jb.simulate(Breaks(how), THREE, 0)
    assert (result.status, result.arm, result.correct) == (jb.Status.INVALID, -1, False)
    with pytest.raises(ValueError, match=rf"Breaks\.{message}.*seed 0"):
        jb.run(Breaks(how), THREE, seeds=1)

    experiment = jb.Experiment(Breaks(how), 3, jb.Bounded(0, 1))

    def finish():
        while not experiment.done:
            experiment.tell({pull.id: 0.5 for pull in experiment.ask()})

    with pytest.raises(ValueError, match=rf"Breaks\.{message}"):
        finish()
    experiment.save(tmp_path / "a.json")
    loaded = jb.Experiment.load(tmp_path / "a.json", policy=Breaks(how))
    assert loaded.estimates()["pulls"].sum() in (2, 6)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"init": lambda *_: 0.0}, "update must give a state of the form and shapes"),
        ({"select": lambda *_: (1, 0)}, "select must give a jb.Pull"),
        ({"select": lambda *_: jb.Pull(1.0, np.ones(3))}, "select must give an integer round"),
        ({"select": lambda *_: jb.Pull(1, np.ones(2))}, "select must give .* for every arm"),
        ({"decide": lambda *_: (np.ones(3), 0)}, "decide must give two scalars"),
    ],
)
def test_a_method_of_the_wrong_form_is_named(methods, message):
    with pytest.raises(TypeError, match=rf"Mine\.{message}"):
        jb.run(type("Mine", (Sums,), methods)(), THREE)


class GuardedLoop(Sums):
    """Its loop would never end where the branch is not taken."""

    def select(self, problem, state, clock, u):
        def doublings():
            return jax.lax.while_loop(lambda x: x < 9, lambda x: 2 * x, state[0]).astype(int) % 5

        wait = jax.lax.cond(state[0] > 0, doublings, lambda: 0)
        return jb.Pull(clock.round + 1 + wait, problem.arms >= 0)


def test_a_loop_under_a_branch_ends():
    result = jb.run(GuardedLoop(), THREE, delta=[0.1, 0.2], seeds=20_000, keep="pulls")
    expected = jax.lax.map(lambda seed: jb.simulate(GuardedLoop(), THREE, seed), np.arange(20_000))
    assert_same_runs(first(result, 1), expected)
    assert (result.pulls == 3).all()
    assert "one run at a time" in jb.explain(GuardedLoop(), THREE)


def test_a_table_may_be_a_small_network():
    class Network(Sums):
        layers: list = jb.field(table=True)

        def select(self, problem, state, clock, u):
            score = jnp.tanh(state @ self.layers[0]["w"]) @ self.layers[1]
            return jb.Pull(clock.round + 1 + (score > 0), problem.arms >= 0)

    policy = Network([{"w": [[1.0, 2.0], [0.0, 0.1], [-3.0, 0.0]]}, np.array([1.0, 0.5])])
    result = jb.run(policy, THREE, seeds=100)
    assert len(set(result.rounds)) > 1
    assert_same_runs(result, simulated(policy, THREE, np.arange(100)))


def test_simulate_refuses_a_gradient():
    def cost(sigma):
        return jb.simulate(jb.PSWSE(), jb.Gaussian([1.0, 0.0], sigma), 0).cost

    with pytest.raises(TypeError, match=r"no gradient.*surrogate"):
        jax.grad(cost)(1.0)
    weighted = jax.grad(lambda sigma: sigma * cost(jax.lax.stop_gradient(sigma)))(1.0)
    assert weighted == cost(1.0)


class Draws(Sums):
    def init(self, problem):
        return jnp.append(problem.rng().normal(2), jnp.zeros(7))

    def update(self, problem, state, clock, pull, observation):
        draws = [problem.rng(clock).normal(2), problem.rng(clock).normal(2), observation.reward]
        return jnp.concatenate([state[:2], *draws])

    def select(self, problem, state, clock, u):
        return jb.Pull(1 + clock.round + (problem.rng(clock).uniform() > 0.5), problem.arms >= 0)

    def decide(self, problem, state, clock):
        return clock.step == 1, 0


def test_a_policys_random_numbers_are_independent_of_all_others():
    result = jb.run(Draws(), THREE, seeds=20_000, keep={"draws": lambda _, state, clock: state})
    correlations = np.corrcoef([*result.kept["draws"].T, result.rounds])
    assert abs(correlations - np.eye(10)).max() < 4.5 / np.sqrt(20_000)


# Ways to mix two vectors of an entry an arm. The last few do not fit one kernel.
OPERATIONS = [
    lambda x, y: x * y - y.max(),
    lambda x, y: jnp.where(x > y, x.min(), jnp.tanh(y)),
    lambda x, y: x.at[y.argmax()].set(y.mean()),
    lambda x, y: x[y.argmin()] + y[::-1],
    lambda x, y: jax.lax.cond(x[0] > y[1], lambda: x - y, lambda: jnp.sqrt(abs(y))),
    lambda x, y: jnp.concatenate([x[1:], y[:1]]) + (x > 0).sum() / len(x),
    lambda x, y: (x[:, None] > y).mean(0) + jax.nn.relu(x),
    lambda x, y: jnp.clip(x, -1, y.std()) + (3 * y).astype(int) % 2,
    lambda x, y: jnp.sort(x) + jnp.cumsum(y) / len(y),
    lambda x, y: x.at[jnp.argsort(y)[:2]].add(1.0) - x @ y / len(x),
    lambda x, y: jax.lax.switch((x[:2] > 0).sum(), [jnp.sin, jnp.cos, jnp.negative], y),
    lambda x, y: jax.lax.fori_loop(0, 3, lambda _, z: z / 2 + y, x + y),
]


class Generated(jb.Policy):
    operations: tuple = jb.field(static=True)
    pulls: int = jb.field(static=True)

    def init(self, problem):
        return problem.rng().normal(problem.n_arms)

    def select(self, problem, state, clock, u):
        round, best = clock.round + 1 + (u < 0.3), problem.argmax(state)
        if not self.pulls:
            return jb.Pull(round, state >= state.mean())
        return jb.Pull.of(round, *((best + n) % problem.n_arms for n in range(self.pulls)))

    def update(self, problem, state, clock, pull, observation):
        x, y = state, pull.spread(problem.n_arms, observation.reward)[1]
        for operation in self.operations:
            x, y = OPERATIONS[operation](x, y), x
        return jnp.tanh(x + y) + problem.rng(clock).normal(problem.n_arms)

    def decide(self, problem, state, clock):
        return (state[0] > 1.5) | (clock.step > 20), problem.argmax(state)


@pytest.mark.parametrize(("seed", "arms"), enumerate([2, 5, 13, 17, 100, 5, 17]))
def test_generated_policies_give_the_same_runs_on_the_fast_paths_and_the_plain_one(seed, arms):
    rng = np.random.default_rng(seed)
    operations = rng.choice(8, 4, replace=False) if seed < 5 else [*rng.permutation(4) + 8, seed]
    policy = Generated(tuple(map(int, operations)), seed % 3)
    bandit = jb.Gaussian(rng.normal(size=arms), decay=0.3)
    assert ("one CPU kernel" in jb.explain(policy, bandit)) == (seed < 5)
    result = jb.run(policy, bandit, seeds=100, max_samples=30)
    plain = jax.lax.map(lambda s: jb.simulate(policy, bandit, s, max_samples=30), np.arange(100))
    assert_same_runs(result, plain, 0.97)
    assert (result.leader == plain.leader).mean() >= 0.97
