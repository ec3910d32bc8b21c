import os
import signal
import subprocess
import sys
import threading
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import DEFAULT, RATIO, SHUFFLED, assert_same_runs, first, simulated

import jaxbai as jb
from jaxbai.engine import chunk, driver, layout
from jaxbai.engine.backend import Backend
from jaxbai.engine.cpu.backend import OneKernelCpu, VectorisedCpu
from jaxbai.live import driver as live_driver
from jaxbai.simulation import batch


@pytest.mark.long
def test_runs_do_not_depend_on_the_batch_size_or_the_cores(monkeypatch):
    expected = simulated(jb.PSWSE(), SHUFFLED, np.arange(100))
    for seeds, cores in [(100, 1), (100, 7), (3000, 3), (40_000, 2)]:
        monkeypatch.setattr(driver, "cores", lambda cores=cores: cores)
        assert_same_runs(first(jb.run(jb.PSWSE(), SHUFFLED, seeds=seeds), 100), expected)


@pytest.mark.parametrize(
    ("policy", "arms"),
    [(jb.SuccessiveElimination(), 200), (jb.LUCB(), 50), (jb.LUCB(), 200)],
    ids=["narrows", "gathers", "alone"],
)
@pytest.mark.long
def test_many_arms(policy, arms):
    rng = np.random.default_rng(0)
    means, sigma = rng.permutation(np.arange(arms) / 5), rng.uniform(0.3, 1, (2, arms))
    result = jb.run(policy, jb.Gaussian(means, sigma, 0.5), seeds=300, keep="pulls")
    expected = simulated(policy, jb.Gaussian(means, sigma[1], 0.5), np.arange(300))
    assert_same_runs(jax.tree.map(lambda x: x[1], result), expected)
    np.testing.assert_array_equal(result.pulls.sum(-1), result.samples)
    assert result.correct.all()


@pytest.mark.parametrize("backend", [Backend, VectorisedCpu, OneKernelCpu])
@pytest.mark.long
def test_runs_survive_narrowing_widening_and_pauses_on_every_backend(backend, monkeypatch):
    def small_layout(setups, n_runs, on_cpu, narrowing):
        tilings = (
            layout.Tiling(*widths, 64, 4, backend(), narrowing) for widths in [(3, 2), (2, 0)]
        )
        return layout.Layout(256, tuple(tilings))

    monkeypatch.setattr(batch, "choose_layout", small_layout)
    monkeypatch.setattr(backend, "first_budget", 1)
    monkeypatch.setattr(chunk, "SECONDS_A_CALL", 1e-3)
    # Its quotas end at different steps, and it then needs every arm back.
    policy = jb.GenieAided(RATIO.xi, quota=[60, 200, 150])
    result = jb.run(policy, RATIO, seeds=700, keep="pulls")
    expected = simulated(policy, RATIO, np.arange(700))
    assert_same_runs(result, expected, 1)
    np.testing.assert_array_equal(result.spend, expected.spend)
    assert (result.pulls == [60, 200, 150]).all()


def test_a_batch_is_its_instances_run_one_by_one():
    sigma, period, delta = np.ix_([2.0, 5.0], [1, 4, 9], [0.1, 0.001])
    bandit = jb.Gaussian([0.0, 1.0, 0.5], sigma[..., None], 1.0)
    batch = jb.run(jb.PSWSE(period), bandit, delta=delta, seeds=50)
    assert batch.cost.shape == (2, 3, 2, 50)
    for i, j, k in np.ndindex(2, 3, 2):
        bandit = jb.Gaussian([0.0, 1.0, 0.5], sigma.flat[i], 1.0)
        alone = jb.run(jb.PSWSE(period.flat[j]), bandit, delta=delta.flat[k], seeds=50)
        assert (batch.cost[i, j, k] == alone.cost).mean() > 0.95
    table = batch.summary()
    assert table.loc[5, ["sigma", "delta", "period"]].tolist() == [2.0, 0.001, 9]
    assert table["cost"][5] == pytest.approx(batch.cost[0, 2, 1].mean())


def test_seeds_may_be_an_array():
    plain = jb.run(jb.PSWSE(), DEFAULT, seeds=100).cost
    chosen = jb.run(jb.PSWSE(), DEFAULT, seeds=[[5, 99], [0, 2**32 - 1]]).cost
    assert chosen.ravel()[:3].tolist() == plain[[5, 99, 0]].tolist()
    assert chosen[1, 1] == jb.simulate(jb.PSWSE(), DEFAULT, 2**32 - 1).cost


def test_keys():
    def cost(key):
        return jb.run(jb.PSWSE(), DEFAULT, seeds=100, key=key).cost

    assert (cost(5) == cost(jax.random.key(5))).all()
    assert (cost(5) == cost(jax.random.PRNGKey(5))).all()
    assert (cost(5) != cost(6)).mean() > 0.9


def test_policies_meet_the_same_noise_at_the_same_step_and_arm():
    bandit = jb.Gaussian([0.1, 0.0, 0.05])
    dense, sparse = (
        jb.trace(policy, bandit, max_samples=200).rewards[:50]
        for policy in (jb.SuccessiveElimination(), jb.LUCB())
    )
    pulled = ~np.isnan(sparse)
    np.testing.assert_allclose(sparse[pulled], dense[pulled], atol=1e-6)


def test_new_values_never_recompile(compilations):
    def run(scale, period):
        bandit = jb.Gaussian(np.array([[3, 2, 0], [0, 1, 2]]) * scale, scale, decay=scale / 4)
        settings = {"delta": 0.1 / scale, "sample_cost": scale, "key": int(scale)}
        return jb.run(
            jb.PSWSE(period, period), bandit, seeds=20_000, max_samples=10**6 * scale, **settings
        )

    run(1, 2)
    assert compilations
    compilations.clear()
    run(2.0, 7.0)
    run(4, 1)
    assert not compilations


def test_simulate_maps_over_instances_and_policies():
    means = np.array([[1.0, 0.0], [0.0, 2.0]])

    def one(means, period, seed):
        return jb.simulate(jb.PSWSE(period), jb.Gaussian(means, 3.0, 1.0), seed)

    mapped = jax.jit(jax.vmap(jax.vmap(one, (None, None, 0)), (0, 0, None)))
    expected = jb.run(jb.PSWSE([2, 3]), jb.Gaussian(means, 3.0, 1.0), seeds=50)
    result = mapped(means, np.array([2, 3]), np.arange(50))
    assert_same_runs(result, expected, 0.98)
    np.testing.assert_allclose(result.summary()["cost"], expected.summary()["cost"], rtol=0.01)


def test_a_bandit_passed_through_jit_keeps_its_small_gap():
    bandit = jb.Gaussian(1e6 + np.array([0, 0.03]), 0.1)
    assert jax.jit(jb.simulate)(jb.LUCB(), bandit, 0).arm == 1


def test_cut_off_runs_are_plain():
    result = jb.run(jb.PSWSE(), DEFAULT, seeds=1000, max_samples=440)
    cut = ~result.stopped
    assert 0.2 < cut.mean() < 0.8
    assert (result.status[cut] == jb.Status.SAMPLE_CAP).all()
    assert (result.arm[cut] == -1).all()
    assert not result.correct[cut].any()
    np.testing.assert_array_equal(np.isnan(result.cost), cut)
    assert result.samples.max() == 440
    row = result.summary().iloc[0]
    assert row["cut_off"] == cut.mean()
    assert row["error_rate"] == 0
    assert np.isnan(row[["cost", "samples", "cost_q95"]]).all()
    assert row["cost_q05"] < 1100
    assert "sample_cap" in repr(result)


def test_rounds_are_exact_past_float32_and_never_wrap():
    wait = np.array([2**24 + 1, 2**31 - 10, 2**31 - 3])
    result = jb.run(jb.WTCS(1.0, wait, 5), jb.Gaussian([1.0, 0.0], decay=1.0), seeds=2)
    assert result.rounds[:2, 0].tolist() == (wait[:2] + 5).tolist()
    assert result.cost[:2, 0].tolist() == (wait[:2] + 15).tolist()
    assert result.status[:, 0].tolist() == [0, 0, jb.Status.ROUND_LIMIT]

    slow = jb.run(jb.PSWSE(10**9 + 1), jb.Gaussian([1e-9, 0.0]), seeds=2)
    assert (slow.status == jb.Status.ROUND_LIMIT).all()
    assert (slow.rounds == 2 * 10**9 + 2).all()
    with pytest.raises(ValueError, match="wait must be a whole number from 0 to 2,147,483,646"):
        jb.run(jb.WTCS(1e-9), DEFAULT)


class Idle(jb.Policy):
    def init(self, problem):
        return ()

    def select(self, problem, state, clock, u):
        return jb.Pull(1, jnp.zeros(problem.n_arms, bool))

    def update(self, problem, state, clock, pull, observation):
        return ()

    def decide(self, problem, state, clock):
        return False, 0


def test_a_policy_that_never_pulls_still_ends():
    assert (jb.run(Idle(), DEFAULT, seeds=2, max_samples=100).status == jb.Status.SAMPLE_CAP).all()


class Spy(Idle):
    """Pulls arm 0 alone, and names arm 1 if it can see anything of the others."""

    def init(self, problem):
        return 0.0

    def select(self, problem, state, clock, u):
        return jb.Pull(clock.round + 1, problem.arms == 0)

    def update(self, problem, state, clock, pull, observation):
        return state + abs(observation.reward[1:]).sum()

    def decide(self, problem, state, clock):
        return clock.step == 3, state > 0


def test_a_policy_sees_nothing_of_arms_that_it_does_not_pull():
    assert (jb.run(Spy(), DEFAULT, seeds=10).arm == 0).all()


def elementary_functions(memory, x):
    curved = jnp.tanh(x) + jnp.log1p(abs(x)) + abs(x) ** 0.3 + jax.nn.sigmoid(x) + x % 2
    table = jnp.pad(jnp.concatenate([curved, jnp.clip(x, 0, 1)]), 15).reshape(8, 5).T.ravel()
    return jax.lax.cond(x[0] > 0, lambda: memory.at[x.argmin()].set(3.0), lambda: memory + table)


def doubled_past(bound, size):
    return jax.lax.while_loop(lambda size: size < bound, lambda size: 2 * size, size)


ODDITIES = {  # What a policy remembers, how that changes, and a number read from it.
    "functions": (lambda: jnp.zeros(40), elementary_functions, jnp.argmax),
    "sort": (lambda: jnp.zeros(5), lambda memory, x: memory + jnp.sort(x), jnp.argmax),
    "key": (lambda: jax.random.key(0), lambda key, x: jax.random.split(key)[0], jax.random.bits),
    "loop": (lambda: 1.0, lambda size, x: doubled_past(abs(x).sum(), size), jnp.sqrt),
    "empty": (lambda: jnp.zeros(0), lambda memory, x: memory, jnp.sum),
}


class Odd(jb.Policy):
    oddity: str = jb.field(static=True)

    def init(self, problem):
        return ODDITIES[self.oddity][0]()

    def select(self, problem, state, clock, u):
        wait = (ODDITIES[self.oddity][2](state) % 7).astype(int)
        return jb.Pull(clock.round + 1 + wait, problem.arms >= 0)

    def update(self, problem, state, clock, pull, observation):
        return ODDITIES[self.oddity][1](state, observation.reward)

    def decide(self, problem, state, clock):
        return clock.round > 40, 0


@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_policy_may_use_any_of_jax(oddity):
    expected = simulated(Odd(oddity), DEFAULT, np.arange(100))
    assert_same_runs(jb.run(Odd(oddity), DEFAULT, seeds=100), expected, 0.98)


def test_a_live_policy_that_never_pulls_is_refused(monkeypatch):
    monkeypatch.setattr(live_driver, "MAX_IDLE", 20)
    with pytest.raises(RuntimeError, match="Idle has neither pulled nor stopped in 20 steps"):
        jb.Experiment(Idle(), 2, jb.Bounded(0, 1)).ask()


def test_ctrl_c_stops_the_work():
    endless = {"policy": jb.PSWSE(), "bandit": jb.Gaussian([0.0, 0.0]), "seeds": 10**5}
    jb.run(**endless, max_samples=10)
    before = threading.active_count()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        jb.run(**endless, max_samples=10**9)
    deadline = time.monotonic() + 60  # The work itself would take days.
    while threading.active_count() > before and time.monotonic() < deadline:
        time.sleep(0.05)
    assert threading.active_count() <= before


def test_progress_is_silent_unless_watched_or_asked_for(capsys):
    jb.run(jb.PSWSE(), DEFAULT, seeds=100)
    assert capsys.readouterr().err == ""
    jb.run(jb.PSWSE(), DEFAULT, seeds=100, progress=True)
    assert "runs" in capsys.readouterr().err


def test_float64_gives_the_same_runs():
    with jax.enable_x64(False):
        narrow = jb.run(jb.PSWSE(), DEFAULT, seeds=1000)
    with jax.enable_x64(True):
        assert_same_runs(jb.run(jb.PSWSE(), DEFAULT, seeds=1000), narrow)


def test_importing_is_light_and_sets_no_flag():
    code = (
        "import os, sys, jax; before = dict(os.environ), dict(jax.config.values); import jaxbai;"
        "assert before == (dict(os.environ), dict(jax.config.values));"
        "assert not {'pandas', 'matplotlib', 'optax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
