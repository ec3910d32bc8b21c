"""What every policy promises, whatever it is for."""

import itertools

import jax
import numpy as np
import pytest
from cases import assert_same_runs, every_case

import jaxbai as jb
from jaxbai.engine.kernels import allocate
from jaxbai.engine.layout import choose_layout, instances_last, run_shapes, signature
from jaxbai.engine.pool import Pool, Queue, work
from jaxbai.simulation.batch import Batch

SETTINGS = {"delta": 0.1, "key": 7}


@every_case
def test_run_and_simulate_make_the_same_runs(policy, bandit):
    result = jb.run(policy, bandit, seeds=100, keep=("pulls",), **SETTINGS)
    one_by_one = jax.jit(jax.vmap(lambda seed: jb.simulate(policy, bandit, seed, **SETTINGS)))
    assert_same_runs(result, one_by_one(np.arange(100)), share=0.97)
    assert result.stopped.all()
    assert result.correct.mean() > 0.9
    np.testing.assert_array_equal(result.pulls.sum(-1), result.samples)
    np.testing.assert_array_equal(result.cost, result.rounds + result.samples)

    history = jb.trace(policy, bandit, 3, **SETTINGS)
    np.testing.assert_array_equal(history.pulls[-1], result.pulls[3])
    assert history.rounds[-1] == result.rounds[3]
    for round in np.unique(history.rounds)[:20]:
        assert history.pulled[history.rounds == round].sum(0).max() == 1
    if result.spend is not None:
        assert result.spend[3] == np.nansum(history.costs)
    # The report passes its threshold at the last step, and at no earlier chance to stop.
    passed = (history.report.statistic > history.report.threshold)[:: -policy.steps_at_once]
    assert passed.tolist() == [True] + [False] * (len(passed) - 1)


@every_case
def test_a_live_experiment_repeats_the_simulated_run(policy, bandit, tmp_path):
    history = jb.trace(policy, bandit, 3, **SETTINGS)
    answers = (
        history.rewards if bandit.costs is None else np.dstack([history.rewards, history.costs])
    )
    expected = {
        (history.rounds[step], arm): answers[step, arm] for step, arm in np.argwhere(history.pulled)
    }
    experiment = jb.Experiment(
        policy, bandit.n_arms, bandit.rewards, costs=bandit.costs, seed=3, **SETTINGS
    )
    for turn in itertools.count():
        if turn < 40 or turn % 100 == 0:
            experiment.save(tmp_path / "file.json")
            experiment = jb.Experiment.load(tmp_path / "file.json")
        if experiment.done:
            break
        # The last request first, so that saves catch steps half answered.
        pull = experiment.ask()[-1]
        experiment.tell({pull.id: expected.pop((pull.round, pull.arm))})
    assert not expected
    assert experiment.best == history.result.arm
    assert experiment.statistic == pytest.approx(history.report.statistic[-1], rel=1e-3, abs=1e-5)
    table = experiment.estimates()
    np.testing.assert_array_equal(table["pulls"], history.pulls[-1])
    np.testing.assert_allclose(table["estimate"], history.report.estimate[-1], atol=1e-4)


@every_case
@pytest.mark.long
def test_the_pool_lowers_for_gpu_and_tpu(policy, bandit):
    batch = Batch(policy, bandit, delta=[0.1, 0.01], keep="pulls")
    setups = instances_last(batch.job.setup, batch.job.shape)
    layout = choose_layout(setups, 10**7, False, batch.narrowing)
    assert len(layout.tilings) > 1 or batch.narrowing is None or bandit.n_arms < 4

    def everything(setups, key, column):
        store, tiles = allocate(run_shapes(signature(setups)), layout)
        queue = Queue(column, column[0], column[3] > 0, column, column)
        for tiling, held in zip(layout.tilings, tiles, strict=True):
            pool = Pool(store, held, column[1])
            store = work(setups, key, pool, queue, column[2], tiling=tiling).store
        return store.needed

    leaves, structure = jax.tree.flatten(setups)
    flat = jax.jit(lambda leaves, *rest: everything(jax.tree.unflatten(structure, leaves), *rest))
    column = jax.ShapeDtypeStruct((layout.size,), np.int32)
    exported = jax.export.export(flat, platforms=["cuda", "tpu"])(
        leaves, np.zeros((2, 1), np.uint32), column
    )
    assert "stablehlo.while" in exported.mlir_module()
