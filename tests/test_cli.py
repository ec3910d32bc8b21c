"""The command line."""

import io
import sys

import pandas as pd
import pytest
from cases import DEFAULT, ROOT

import jaxbai as jb
from jaxbai.cli import main

MEANS = ["--means", "2,1.5,1,0.5,0", "--sigma", "10", "--decay", "1"]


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


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --means 1,0 --out absent/table.csv", "there is no folder"),
        ("run --means 1,0 --out .", "it is a folder"),
        (f"run --means 1,0 --out {'x' * 300}", "too long"),
        ("run --means 1,0 --checkpoint log.csv", "log.csv is a file"),
        ("run LUCB PSWSE --means 1,0 --checkpoint .", "pswse.npz: it is a folder"),
        ("run --csv log.csv --arm a --reward r --out ./log.csv", "would overwrite"),
        ("tune PSWSE --means 1,0 --history absent/history.csv", "there is no folder"),
        ("reproduce --out log.csv", "log.csv"),
        ("reproduce classical ratio --out .", "ratio.csv: it is a folder"),
    ],
    ids=lambda text: text[:50],
)
def test_a_bad_destination_is_found_before_the_work(
    command, message, tmp_path, monkeypatch, capsys, compilations
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("a,r\nx,0\ny,1\n")
    (tmp_path / "pswse.npz").mkdir()
    (tmp_path / "ratio.csv").mkdir()
    with pytest.raises(SystemExit):
        main(command.split())
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
    assert not compilations
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_console_of_few_characters(encoding, tmp_path, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    for command in ([], ["run"], ["tune"], ["reproduce"]):
        with pytest.raises(SystemExit, match="0"):
            main([*command, "--help"])
    log, out = tmp_path / "log.csv", tmp_path / "out.csv"
    log.write_text("a,r,c\nλ,1,0.5\nb,1,2.5\nb,0,2.5\n", encoding="utf-8")
    columns = ["--arm", "a", "--reward", "r", "--cost", "c"]
    main(["run", "SEUG", "--csv", str(log), *columns, "--seeds", "10", "--out", str(out)])
    assert rb"Best in the file: \u03bb" in console.buffer.getvalue()
    assert pd.read_csv(out)["best"].tolist() == ["λ"]


@pytest.mark.parametrize("means", ["-2,-1,-3,-4,-5", "-2e0 -1e-1 -3,-4 -.5e1"])
def test_negative_numbers_are_no_options(means, capsys):
    main(["run", "wtcs", "--means", *means.split(), *MEANS[2:]])
    assert "Best arm, counting from 0: 1" in capsys.readouterr().out


def test_counts_and_totals(capsys):
    quick = ["run", "SuccessiveElimination", "--max-samples", "10", "--seeds", "2", "--arm", "page"]
    files = ROOT / "tests/files"
    main([*quick, f"--file={files / 'daily-rates.csv'}", "--reward=rate", "--count=visitors"])
    assert "Rewards lie from 0 to 1" in capsys.readouterr().out
    main([*quick, f"--csv={files / 'totals-last.csv'}", "--reward=sales", "--totals=skip"])
    assert "Best in the file: shop" in capsys.readouterr().out
