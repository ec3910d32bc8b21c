"""What every policy promises, whatever it is for."""

import jax
import numpy as np
from cases import assert_same_runs, every_case

import jaxbai as jb


@every_case
def test_run_simulate_and_trace_make_the_same_runs(policy, bandit):
    seeds = np.arange(1500)
    result = jb.run(policy, bandit, delta=0.1, seeds=1500, key=7, keep=("pulls",))
    one_by_one = jax.jit(jax.vmap(lambda s: jb.simulate(policy, bandit, s, delta=0.1, key=7)))
    assert_same_runs(result, one_by_one(seeds), share=0.98)
    assert result.stopped.all()
    assert result.correct.mean() > 0.9
    np.testing.assert_array_equal(result.pulls.sum(-1), result.samples)
    np.testing.assert_array_equal(result.cost, result.rounds + result.samples)

    history = jb.trace(policy, bandit, 3, delta=0.1, key=7)
    np.testing.assert_array_equal(history.pulls[-1], result.pulls[3])
    assert history.rounds[-1] == result.rounds[3]
    for round in np.unique(history.rounds)[:20]:
        assert history.pulled[history.rounds == round].sum(0).max() == 1
    # The report passes its threshold at the last step, and at no step before.
    passed = history.report.statistic > history.report.threshold
    assert passed.tolist() == [False] * (len(passed) - 1) + [True]
