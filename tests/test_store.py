"""Experiments in an SQLite file, and the requests that workers hold."""

import json
import pickle
import random
import shutil
import sqlite3
import subprocess
import sys
import time
import zlib
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from cases import ROOT

import jaxbai as jb

ARMS, UNIT = ["a'); DROP TABLE parts;--", "b", "c", "d"], jb.Bounded(0, 1)
SCORES = np.random.default_rng(0).random((4000, 4)) < [0.3, 0.7, 0.6, 0.2]


def answers(pulls):
    return {pull.id: SCORES[pull.task, ARMS.index(pull.arm)] for pull in pulls}


def started(path, **settings):
    experiment = jb.Experiment.open(path, jb.Race(), ARMS, UNIT, **settings)
    experiment.tell(answers(experiment.ask(80)[:-1]))
    return experiment


WORKER = """
import sys, time, numpy as np, jaxbai as jb
scores = np.random.default_rng(0).random((4000, 4)) < [0.3, 0.7, 0.6, 0.2]
experiment = jb.Experiment.open(sys.argv[1], lease=0.3)
while not experiment.done:
    for pull in experiment.ask(2):
        try:
            experiment.tell({pull.id: scores[pull.task, experiment.arms.index(pull.arm)]})
        except ValueError:  # Its lease ran out, and another worker was quicker.
            continue
        print(pull.id, flush=True)
"""


def test_processes_that_are_killed_lose_and_repeat_nothing(tmp_path):
    path, acknowledged = tmp_path / "exp.db", []
    experiment = jb.Experiment.open(path, jb.Race(), ARMS, UNIT)
    command = [sys.executable, "-c", WORKER, path]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    for worker in workers[:3]:
        acknowledged += worker.stdout.readline().split()
        time.sleep(random.uniform(0, 0.05))
        worker.kill()
    for worker in workers:
        acknowledged += worker.communicate()[0].split()
    assert workers[3].returncode == 0

    experiment.save(tmp_path / "a.json")
    steps = json.loads((tmp_path / "a.json").read_text())["steps"]
    kept = {
        str(pull["id"]) for step in steps for pull in step["pulls"] if pull["answer"] is not None
    }
    assert len(set(acknowledged)) == len(acknowledged)
    assert set(acknowledged) <= kept
    assert len(kept) <= len(acknowledged) + 3
    alone = jb.select(lambda arm, task: SCORES[task, ARMS.index(arm)], ARMS, UNIT)
    assert experiment.best == alone.best == "b"
    pd.testing.assert_frame_equal(experiment.conclusion().table, alone.table)


def test_a_request_is_held_until_its_lease_runs_out(tmp_path, monkeypatch):
    jb.Experiment.open(tmp_path / "exp.db", jb.Race(), ARMS, UNIT, lease=60)
    one = jb.Experiment.open(tmp_path / "exp.db")
    other = pickle.loads(pickle.dumps(one))
    lost, rest = one.ask(2), other.ask(10)
    assert [pull.id for pull in lost + rest] == list(range(12))
    other.tell(answers(rest))
    assert one.pending()["held"].to_dict() == {0: 10, 1: 10}
    assert "2 pulls await answers, 10 answers are held" in repr(one)
    assert one.ask() == lost
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert other.ask(2) == lost
    other.tell(answers(lost))
    with pytest.raises(ValueError, match="pull 0 has already been answered"):
        one.tell(answers(lost))
    assert one.conclusion().samples == 12


def test_any_policy_plans_ahead_and_replaces_what_is_cancelled(tmp_path):
    rng, lost = np.random.default_rng(0), 0
    jb.Experiment.open(tmp_path / "exp.db", jb.LUCB(), 3, jb.GaussianNoise(1.0))
    while not (experiment := jb.Experiment.open(tmp_path / "exp.db")).done:
        first, *others = experiment.ask(20)
        experiment.cancel(first.id)
        experiment.tell({pull.id: rng.normal(1e9 - pull.arm) for pull in others})
        lost += 1
        if not experiment.done:
            assert experiment.ask()[-1][1:] == first[1:]
            experiment.tell({pull.id: rng.normal(1e9 - pull.arm) for pull in experiment.ask()})
            with pytest.raises(ValueError, match=r"already been cancelled|is done"):
                experiment.tell({first.id: 0})
    assert (experiment.best, lost > 2) == (0, True)
    assert experiment.estimates()["estimate"][0] == pytest.approx(1e9, abs=0.5, rel=0)


def test_requests_that_are_out_at_the_end_can_still_be_told():
    experiment = jb.Experiment(jb.Race(), ARMS, UNIT)
    *pulls, last = experiment.ask(12_000)
    experiment.tell(answers(pulls))
    verdict = experiment.conclusion()
    experiment.tell(answers([last]))
    assert experiment.conclusion().samples == verdict.samples < 4000
    assert experiment.ask(5) == experiment.ask() == []


@pytest.mark.parametrize(
    "change",
    [{"delta": 0.05}, {"arms": ARMS[::-1]}, {"policy": jb.Race(batch=8)}, {"minimize": True}],
    ids=lambda change: next(iter(change)),
)
def test_other_settings_are_refused(change, tmp_path):
    started(path := tmp_path / "exp.db")
    with pytest.raises(
        ValueError, match=rf"exp\.db holds .* other settings: it has {next(iter(change))}"
    ):
        jb.Experiment.open(path, **{"policy": jb.Race(), "arms": ARMS, "rewards": UNIT} | change)
    with pytest.raises(ValueError, match="other settings: it has epsilon"):
        jb.Experiment.open(path, epsilon=0.1)


def test_a_missing_file_is_not_made(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no experiment at .*exp\.db"):
        jb.Experiment.open(tmp_path / "exp.db")
    with pytest.raises(TypeError, match="cannot be saved"):
        jb.Experiment.open(tmp_path / "exp.db", jb.Race(), ARMS, UNIT, tasks=[object()])
    assert not list(tmp_path.iterdir())


def run_sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(statement)

    return damage


def make_newer(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        [(text,)] = connection.execute("SELECT content FROM parts WHERE kind = 'settings'")
        text = text.replace(b'"version": 1', b'"version": 2')
        connection.execute(
            "UPDATE parts SET content = ?, checksum = ? WHERE kind = 'settings'",
            (text, zlib.crc32(b"settings 0" + text)),
        )


DAMAGE = {
    "malformed": lambda path: path.write_bytes(path.read_bytes()[:9000]),
    "not a database": lambda path: path.write_text("my notes " * 50),
    "version, 2, is newer": make_newer,
    "damaged, in part 1 of its pulls": run_sql(
        "UPDATE parts SET content = zeroblob(length(content)) WHERE kind = 'pulls' AND number = 1"
    ),
    "rows are missing": run_sql("DELETE FROM parts WHERE kind = 'pulls' AND number = 0"),
    "pulls are missing": run_sql("DELETE FROM parts WHERE kind = 'pulls' AND number = 1"),
    "no such table": run_sql("ALTER TABLE parts RENAME TO other"),
}


@pytest.mark.parametrize(("message", "damage"), DAMAGE.items(), ids=DAMAGE)
def test_a_damaged_file_is_refused_by_name_and_left_alone(message, damage, tmp_path):
    started(path := tmp_path / "exp.db")
    damage(path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match=rf"exp\.db cannot be read.*{message}"):
        jb.Experiment.open(path, jb.Race(), ARMS, UNIT)
    assert path.read_bytes() == content


def test_a_full_disk_is_named_and_the_call_can_be_repeated(tmp_path):
    resource = pytest.importorskip("resource")
    experiment = started(path := tmp_path / "exp.db")
    told, limits = (
        answers(experiment.ask() + experiment.ask(400)),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"exp\.db.*full.*changed nothing"):
            experiment.tell(told)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert experiment.conclusion().samples == jb.Experiment.open(path).conclusion().samples < 80
    experiment.tell(told)
    assert jb.Experiment.open(path).conclusion().samples > 200


def test_json_is_the_export_and_the_import(tmp_path):
    tasks = [(number, pd.Timestamp("2025-01-01")) for number in range(300)]
    experiment = jb.Experiment.open(tmp_path / "a.db", jb.Race(), ARMS, UNIT, tasks=tasks)
    experiment.tell({pull.id: pull.id % 3 == 0 for pull in experiment.ask(30)[:-1]})
    experiment.save(tmp_path / "a.json")
    jb.Experiment.load(tmp_path / "a.json", into=tmp_path / "b.db")
    imported = jb.Experiment.open(tmp_path / "b.db")
    assert repr(imported.ask()) == repr(experiment.ask())
    assert repr(imported.conclusion()) == repr(experiment.conclusion())
    with pytest.raises(FileExistsError, match=r"a\.db already holds"):
        jb.Experiment.load(tmp_path / "a.json", into=tmp_path / "a.db")
    with pytest.raises(FileExistsError):
        experiment.save(tmp_path / "a.db")


def test_version_1_still_opens(tmp_path):
    experiment = jb.Experiment.open(shutil.copy(ROOT / "tests/stored/experiment-1.db", tmp_path))
    assert experiment.estimates().to_dict("list") == {"pulls": [2, 2], "estimate": [0.25, 0.75]}
    assert [(*pull, pull.task) for pull in experiment.ask()] == [(5, 7, 3, "w")]
    experiment.tell({5: 1})
    assert experiment.conclusion().samples == 6
