import matplotlib as mpl
import numpy as np
import pytest
from cases import DEFAULT
from matplotlib import pyplot as plt
from matplotlib.colors import to_hex
from scipy import stats

import jaxbai as jb
from jaxbai.tuning.plots import landscape

BUDGETS = [5, 50, 200]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def results():
    settings = {"seeds": 200, "at": BUDGETS, "keep": "pulls"}
    whole = jb.run(jb.PSWSE(), DEFAULT, **settings)
    capped = jb.run(jb.PSWSE(), DEFAULT, max_samples=np.sort(whole.samples)[175], **settings)
    return {"PSWSE": whole, "$capped_$": capped}


@pytest.fixture(scope="module")
def every_plot(results):
    history = jb.trace(jb.PSWSE(), DEFAULT)
    table = results["PSWSE"].summary().assign(x=1)
    return {
        "sweep": lambda **style: jb.plots.sweep(table, "x", **style),
        "budget": lambda **style: jb.plots.error_against_budget(results, **style),
        "boxes": lambda **style: jb.plots.boxes(results, **style),
        "times": lambda **style: jb.plots.stopping_times(results, **style),
        "pulls": lambda **style: jb.plots.pulls(results["PSWSE"], **style),
        "intervals": lambda **style: jb.plots.intervals(history, **style),
    }


def drawn(ax):
    """The colour and line width of each box or bar, or failing those, of each line."""
    if ax.patches:
        return {(to_hex(each.get_facecolor()), each.get_linewidth()) for each in ax.patches}
    return {(to_hex(each.get_color()), each.get_linewidth()) for each in ax.lines[:1]}


def bar_ends(ax):
    return np.array(ax.containers[0].lines[2][0].get_segments())[..., 1]


def test_error_against_budget_has_exact_intervals_also_from_a_file(results, tmp_path):
    results["PSWSE"].save(tmp_path / "result.npz")
    ax = jb.plots.error_against_budget(jb.Result.load(tmp_path / "result.npz"), log="xy")
    wrong = (~results["PSWSE"].correct_at).sum(0)
    np.testing.assert_allclose(ax.lines[0].get_xydata().T, [BUDGETS, wrong / 200])
    exact = [stats.binomtest(count, 200).proportion_ci() for count in wrong]
    np.testing.assert_allclose(bar_ends(ax), exact, atol=1e-9)
    with pytest.raises(ValueError, match="at="):
        jb.plots.error_against_budget(results["PSWSE"].replace(correct_at=None))


def test_sweep_draws_error_rates_with_their_intervals(results):
    table = results["$capped_$"].summary().assign(x=1)
    ends = bar_ends(jb.plots.sweep(table, "x", "error_rate"))
    np.testing.assert_allclose(ends, table[["error_low", "error_high"]])
    wrong = round(200 * table["error_at_200"].item())
    ends = bar_ends(jb.plots.sweep(table, "x", "error_at_200"))
    np.testing.assert_allclose(ends[0], stats.binomtest(wrong, 200).proportion_ci(), atol=1e-9)


def test_boxes_count_cut_off_runs_as_the_longest(results):
    ax = jb.plots.boxes(results, "samples")
    quartiles = np.sort(results["PSWSE"].samples)[[49, 149]]
    cut_off = 1 - results["$capped_$"].stopped.mean()
    assert 0.05 < cut_off < 0.25
    for box in ax.patches:
        assert box.get_path().get_extents().intervalx.tolist() == quartiles.tolist()
    assert f"{100 * cut_off:g}% cut off" in ax.get_yticklabels()[1].get_text()
    ax.figure.canvas.draw()  # A name that was typeset would fail here.


@pytest.mark.parametrize("name", ["sweep", "budget", "boxes", "times", "pulls", "intervals"])
def test_every_plot_takes_the_users_colours_and_style(every_plot, name):
    plot = every_plot[name]
    assert drawn(plot(colors=["#123456"], lw=4)) == {("#123456", 4)}
    assert drawn(plot(color="#123456", linewidth=4)) == {("#123456", 4)}
    style = {"axes.prop_cycle": mpl.cycler(color=["#abcdef"]), "grid.alpha": 0.9}
    with mpl.rc_context(style | {"lines.linewidth": 3, "patch.linewidth": 3}):
        ax = plot()
        assert {colour for colour, _ in drawn(ax)} == {"#abcdef"}
        assert ax.spines["top"].get_visible()


def test_colours_by_name_leave_the_others_their_own(results):
    ax = jb.plots.stopping_times(results, colors={"$capped_$": "red"})
    assert [line.get_color() for line in ax.lines] == ["#0072B2", "red"]
    with pytest.raises(ValueError, match="colors must be"):
        jb.plots.boxes(results, colors="no such colour")


def test_the_landscape_takes_a_colour_map_and_colours():
    over = {"wait": [176, 300], "duration": [32, 80]}
    grid = jb.tuning.grid(jb.WTCS(0.5), DEFAULT, over, seeds=1)
    tuned = jb.tuning.tune(jb.WTCS(0.5), DEFAULT, seeds=1)
    ax = landscape(grid, tuned, cmap="gray", colors={"tuned": "red"}, levels=[0, 10, 50])
    bands = ax.collections[0].get_facecolor()
    assert [to_hex(band) for band in bands[[0, -1]]] == ["#000000", "#ffffff"]
    assert ax.lines[-1].get_color() == "red"
