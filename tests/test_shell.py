"""Live experiments from the shell."""

import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from cases import ROOT

from jaxbai.cli import main


def test_the_manuals_script_reaches_its_verdict(tmp_path):
    page = (ROOT / "docs/shell.md").read_text(encoding="utf-8")
    [script] = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ended = subprocess.run(
        ["sh", "-c", script], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True
    )
    assert ended.returncode == 0, ended.stderr
    assert re.search(rb"new.* best", ended.stdout)


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def shell(command, given=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
        try:
            main(command.split())
        except SystemExit as exit:
            return exit.code, "".join(capsys.readouterr())
        return 0, capsys.readouterr().out

    return shell


def test_a_benchmark_with_leases_held_answers_and_awkward_names(shell, tmp_path):
    (tmp_path / "tasks.txt").write_text("q1\n\nq2\nq3\n")
    arms = ["=A1", "x');DROP"]
    start = f"start a.db --arms {' '.join(arms)} --rewards 0 1 --tasks tasks.txt --minimize"
    assert shell(start) == shell(start) == (0, "")
    assert "other settings" in shell(f"{start} --delta 0.2")[1]
    assert shell("ask a.db -n 1")[1].splitlines()[1].startswith("0,'=A1,1,q")
    pulls = json.loads(shell("ask a.db -n 9 --json")[1])
    assert [pull["id"] for pull in pulls] == [1, 2, 3, 4, 5]

    answers = [{"id": pull["id"], "reward": arms.index(pull["arm"])} for pull in pulls]
    assert shell("tell a.db --json", json.dumps(answers)) == (0, "")
    status, printed = shell("status a.db")
    assert status == 3
    assert "1 pulls await answers, and 5 answers are held" in printed
    for bad, message in [
        ("0;2", "outside"),
        ("0;0\n0;1", "line 2.*twice"),
        ("x;1", "whole number"),
    ]:
        status, printed = shell("tell a.db", f"ID;Reward\n{bad}\n")
        assert status == 2
        assert re.search(message, printed)

    assert shell("tell a.db", "ID;Reward\n\n0;0,25\n") == (0, "")
    assert shell("ask a.db") == (5, "id,arm,round,task\n")
    status, printed = shell("status a.db --json")
    assert (status, json.loads(printed)["best"]) == (0, "=A1")
    assert shell("status absent.db")[0] == 2


def test_analyze_reads_standard_input(shell):
    command = "analyze --arm page --reward sales --count visitors --batch day --rewards 0 1"
    days = "day,page,visitors,sales\n1,a,5000,500\n1,b,5000,{}\n"
    assert shell(command, days.format(510))[0] == 3
    rows = pd.read_csv(io.StringIO(days.format(700))).to_json(orient="records")
    status, printed = shell(f"{command} --json", rows)
    assert (status, json.loads(printed)["best"]) == (0, "b")
    assert "--rewards LOW HIGH" in shell(command.removesuffix(" --rewards 0 1"), days)[1]
