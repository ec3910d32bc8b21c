"""`compare` and the plots."""

import io

import numpy as np
import pandas as pd
from cases import DEFAULT
from matplotlib import pyplot as plt
from scipy import stats

import jaxbai as jb

POLICIES = {"$x_$": jb.PSWSE(), "_slow": jb.SuccessiveElimination()}


def drawn_text(ax):
    """The figure's text as a reader sees it."""
    buffer = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(buffer, format="svg")
    plt.close(ax.figure)
    return buffer.getvalue()


def test_compare_pairs_runs_by_seed():
    table = jb.compare(POLICIES, DEFAULT, baseline="_slow", delta=[0.1, 0.01], seeds=50)
    assert table["policy"].tolist() == ["$x_$", "$x_$", "_slow", "_slow"]
    first, second = (
        jb.run(p, DEFAULT, delta=[0.1, 0.01], seeds=50).cost for p in POLICIES.values()
    )
    np.testing.assert_allclose(table["cost_diff"], [*(first - second).mean(1), 0, 0])
    np.testing.assert_allclose(table["cost_diff_se"][:2], stats.sem(first - second, axis=1))

    ax = jb.plots.sweep(table, "delta")
    np.testing.assert_allclose(ax.lines[0].get_ydata().astype(float), first.mean(1)[::-1])
    text = drawn_text(ax)
    assert "$x_$" in text
    assert "_slow" in text


def test_plots_of_one_instance_keep_labels_as_text():
    frame = pd.DataFrame({"a": ["=A1", "$x_$", "=A1", "$x_$"], "r": [0, 0.6, 0.4, 1]})
    bandit = jb.Empirical.from_frame(frame, arm="a", reward="r")
    result = jb.run(jb.SuccessiveElimination(), bandit, seeds=100, keep="pulls", max_samples=124)
    for ax in (
        jb.plots.pulls(result),
        jb.plots.intervals(jb.trace(jb.SuccessiveElimination(), bandit)),
    ):
        text = drawn_text(ax)
        assert "$x_$" in text
        assert "=A1" in text
    assert 0 < result.stopped.mean() < 1
    assert jb.plots.stopping_times(result).lines[0].get_ydata()[-1] == result.stopped.mean()
