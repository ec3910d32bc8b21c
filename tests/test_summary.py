import numpy as np
import pytest
from cases import DEFAULT
from scipy import stats

import jaxbai as jb


def test_summary_against_numpy_and_scipy():
    result = jb.run(jb.WTCS(0.5, 10, [5, 400]), DEFAULT, seeds=500)
    result = result.replace(cost=np.random.default_rng(0).lognormal(7, 2, (2, 500)) + 1)
    table = result.summary()
    assert table["duration"].tolist() == [5, 400]
    np.testing.assert_allclose(table["cost"], result.cost.mean(1))
    np.testing.assert_allclose(table["cost_se"], stats.sem(result.cost, axis=1))
    for level in (5, 50, 95):
        expected = np.quantile(result.cost, level / 100, axis=1, method="inverted_cdf")
        np.testing.assert_allclose(table[f"cost_q{level:02}"], expected, rtol=5e-4)
    wrong = (~result.correct).sum(1)
    assert wrong[0] > 100
    assert wrong[1] == 0
    for row, count in zip(table.itertuples(), wrong, strict=True):
        assert row.error_rate == count / 500
        interval = stats.binomtest(count, 500).proportion_ci()
        assert (row.error_low, row.error_high) == pytest.approx(interval)


def test_varied_means_give_their_gap():
    table = jb.run(jb.WTCS(1.0), jb.Gaussian([[1.0, 0.0], [0.0, 3.0]]), seeds=1).summary()
    assert table["means"].tolist() == [(1, 0), (0, 3)]
    assert table["gap"].tolist() == [1, 3]
    assert table["cost_se"].isna().all()
