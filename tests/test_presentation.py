"""`compare`, the plots and the command line."""

import io

import numpy as np
import pandas as pd
import pytest
from cases import DEFAULT
from matplotlib import pyplot as plt
from scipy import stats

import jaxbai as jb
from jaxbai.cli import main

POLICIES = {"$x_$": jb.PSWSE(), "_slow": jb.SuccessiveElimination()}
MEANS = ["--means", "2,1.5,1,0.5,0", "--sigma", "10", "--decay", "1"]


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


def test_run_on_means_with_a_checkpoint(tmp_path, capsys):
    command = ["run", "wtcs", "PSWSE:period=2,wait=300", *MEANS, "--checkpoint", str(tmp_path)]
    main([*command, "--out", str(tmp_path / "table.csv")])
    assert "493.0 ± 0.0" in capsys.readouterr().out
    expected = jb.run(jb.PSWSE(2, 300), DEFAULT).cost.mean()
    assert pd.read_csv(tmp_path / "table.csv")["cost"].tolist() == pytest.approx([493, expected])
    with pytest.raises(SystemExit):
        main([*command, "--delta", "0.1"])
    assert "other settings (delta)" in capsys.readouterr().err


def test_run_on_a_file(tmp_path, capsys):
    path = tmp_path / "runs.csv"
    path.write_text("Model;OK;Euros\n=A1;TRUE;0,5\n007;TRUE;2,5\n007;FALSE;2,5\n")
    columns = ["--arm", "model", "--reward", "ok", "--cost", "euros"]
    main(
        [
            "run",
            "SEUG",
            "--csv",
            str(path),
            *columns,
            "--seeds",
            "10",
            "--out",
            str(tmp_path / "out.csv"),
        ]
    )
    printed = capsys.readouterr().out
    assert "Best in the file: =A1" in printed
    assert "Costs lie from 0.5 to 2.5 (the data's range" in printed
    assert "total euros" in printed
    row = pd.read_csv(tmp_path / "out.csv").iloc[0]
    assert row["best"] == "'=A1"
    assert row["spend"] == pytest.approx(1.5 * row["samples"])


def test_tune(capsys):
    main(["tune", "WTCS", *MEANS])
    assert "wait=176, duration=32" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --means 1,nan", "means must be finite"),
        ("run Greedy --means 1,0", "choose from"),
        ("run PSWSE:pace=1 --means 1,0", "it has period, wait"),
        ("run PSWSE SEUG --means 1,0", "SEUG finds the best ratio"),
        ("run --means 1,0 --bernoulli --sigma 2", "--sigma does not go with --bernoulli"),
        ("run --csv missing.csv --arm a --reward r", "missing.csv"),
        ("run", "give the arms' means"),
        ("tune LUCB --means 1,0", "what can be tuned"),
        ("reproduce everything --out .", "choose from decaying"),
    ],
)
def test_bad_input_is_one_line_and_status_2(command, message, capsys):
    with pytest.raises(SystemExit) as exit:
        main(command.split())
    assert exit.value.code == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
