import json
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from cases import ROOT

import jaxbai as jb


def started():
    experiment = jb.Experiment(
        jb.SEUG(), ["=A1", "$x_$", 7], jb.Bounded(0, 1), costs=jb.Bounded(0, 5)
    )
    experiment.ask()
    experiment.tell({1: (True, 2.5)})
    return experiment


def saved(experiment, path):
    experiment.save(path)
    return path.read_text(encoding="utf-8")


def test_asking_again_repeats_what_is_still_open():
    experiment = started()
    assert experiment.ask() == experiment.ask() == [(0, "=A1", 1), (2, 7, 1)]
    assert experiment.estimates()["pulls"].sum() == 0  # Held until the whole round is in.
    experiment.tell(pd.Series({2: (0, 1), 0: (0.5, 1)}))
    assert experiment.estimates()["estimate"].tolist() == pytest.approx([0.5, 0.4, 0])
    assert [pull.round for pull in experiment.ask()] == [2, 2, 2]


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ({9: (0, 1)}, "no pull has the id 9"),
        ({"2": (0, 1)}, "no pull has the id '2'"),
        ({1: (0, 1)}, "pull 1 has already been answered"),
        ({2: (np.nan, 1)}, "pull 2: the reward must be finite"),
        ({2: (0, 5.1)}, r"pull 2: the cost 5.1 is outside Bounded\(0.0, 5.0\)"),
        ({2: 0.5}, r"pull 2: the answer must be a pair"),
        ({2: ("1", 1)}, "pull 2: the reward must be a number"),
        ({2: (None, 1)}, "pull 2: the reward must be a number"),
    ],
)
def test_a_refused_tell_says_why_and_changes_nothing(answers, message, tmp_path):
    experiment = started()
    before = saved(experiment, tmp_path / "a.json")
    with pytest.raises((ValueError, TypeError), match=message):
        experiment.tell({0: (1, 1)} | answers)
    assert saved(experiment, tmp_path / "a.json") == before


def finish(experiment, measure):
    while not experiment.done:
        experiment.tell({pull.id: measure(pull) for pull in experiment.ask()})
    return experiment


def test_clipping_counts_and_a_finished_experiment_takes_no_more(tmp_path):
    experiment = jb.Experiment(jb.LUCB(), ["a", "b"], jb.Bounded(10, 11, clip=True))
    finish(experiment, lambda pull: {"a": 10.1, "b": 99}[pull.arm]).save(tmp_path / "a.json")
    experiment = jb.Experiment.load(tmp_path / "a.json")
    table = experiment.estimates()
    assert table["estimate"].tolist() == pytest.approx([10.1, 11])
    assert table["lower"]["b"] > table["upper"]["a"]
    assert experiment.clipped == table["pulls"]["b"]
    assert experiment.ask() == []
    with pytest.raises(ValueError, match="done, and chose 'b'"):
        experiment.tell({0: 10})


def test_a_small_gap_far_from_zero_and_from_the_first_answer():
    means, rng = [-1e12, 1e9, 1e9 + 0.03], np.random.default_rng(0)
    experiment = jb.Experiment(jb.LUCB(), 3, jb.GaussianNoise(0.01))
    finish(experiment, lambda pull: rng.normal(means[pull.arm], 0.01))
    assert experiment.best == 2
    assert experiment.estimates()["estimate"][2] == pytest.approx(means[2], abs=0.02, rel=0)


def test_a_batch_is_asked_whole_and_varies_its_pulls():
    experiment = jb.Experiment(jb.Batched(jb.Betting(), 300), 30, jb.Bounded(0, 1))
    first = experiment.ask()
    assert len(first) == 300
    assert np.bincount([pull.arm for pull in first]).min() >= 3
    experiment.tell({pull.id: 0.5 for pull in first[1:]})
    assert experiment.ask() == first[:1]
    assert experiment.estimates()["pulls"].sum() == 0


def test_an_experiment_needs_stated_bounds_and_sensible_settings():
    frame = pd.DataFrame({"a": [1, 2], "r": [0, 1]})
    good = {"policy": jb.Betting(), "arms": 2, "rewards": jb.Bounded(0, 1)}
    for message, change in {
        "needs stated ones": {
            "rewards": jb.Empirical.from_frame(frame, arm="a", reward="r").rewards
        },
        "named twice": {"arms": ["a", "a"]},
        "list of names": {"arms": "ab"},
        "rewards must be": {"rewards": (0, 1)},
        "cannot be arrays": {"delta": [0.1, 0.2]},
        "cannot be negative": {"costs": jb.Bounded(-1, 1)},
        "needs bounded rewards": {"rewards": jb.GaussianNoise(1.0)},
    }.items():
        with pytest.raises((ValueError, TypeError), match=message):
            jb.Experiment(**good | change)


DAMAGE = {
    "Expecting|Unterminated": lambda text: text[:-30],
    "version, 2, is newer": lambda text: text.replace('"version": 1', '"version": 2'),
    "its format is": lambda text: text.replace("jaxbai experiment", "other"),
    "it lacks 'delta'": lambda text: text.replace('"delta"', '"dleta"'),
    "outside Bounded": lambda text: text.replace("2.5]", "25]"),
    "missing or out of place": lambda text: text.replace('"id": 1', '"id": 5'),
    "unknown arm": lambda text: text.replace('"arm": 7', '"arm": 8'),
    "should hold 3 pulls": lambda text: json.dumps(json.loads(text) | {"steps": []}),
    "uses the os.system": lambda text: text.replace("SEUG", "os.system"),
}


@pytest.mark.parametrize(("message", "damage"), DAMAGE.items(), ids=DAMAGE)
def test_a_damaged_file_is_refused_by_name(message, damage, tmp_path):
    path = tmp_path / "trial.json"
    path.write_text(damage(saved(started(), path)))
    with pytest.raises(ValueError, match=rf"trial\.json cannot be read.*({message})"):
        jb.Experiment.load(path)


def test_a_process_killed_while_saving_leaves_the_last_good_file(tmp_path):
    path = tmp_path / "trial.json"
    before = saved(started(), path)
    code = f"""
import os, jaxbai as jb
experiment = jb.Experiment.load({str(path)!r})
experiment.tell({{0: (1, 1)}})
def die(descriptor):
    os.ftruncate(descriptor, 100)
    os._exit(9)
os.fsync = die
experiment.save({str(path)!r})
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 9
    assert path.read_text(encoding="utf-8") == before


def custom(pick):
    class Mine(jb.LUCB):
        caution: float = 1.0

        def select(self, problem, state, clock, u):
            return jb.Pull(clock.round + 1, pick(jnp.arange(problem.n_arms), clock.step))

    return Mine


def test_a_file_outlives_a_change_of_sampling_rule(tmp_path):
    old, new = custom(lambda arms, step: arms == step % 3), custom(lambda arms, step: arms > 0)
    experiment = jb.Experiment(old(), 3, jb.GaussianNoise(1.0))
    for _ in range(4):
        experiment.tell({pull.id: pull.id for pull in experiment.ask()})
    pending = experiment.ask()
    experiment.save(tmp_path / "a.json")
    with pytest.raises(ValueError, match="custom Mine: pass that to load"):
        jb.Experiment.load(tmp_path / "a.json")
    with pytest.raises(ValueError, match="it was run with"):
        jb.Experiment.load(tmp_path / "a.json", policy=new(2.0))
    loaded = jb.Experiment.load(tmp_path / "a.json", policy=new())
    assert loaded.estimates()["estimate"].tolist() == [1.5, 1, 2]
    assert loaded.ask() == pending
    loaded.tell({pending[0].id: 0})
    assert [pull.arm for pull in loaded.ask()] == [1, 2]


def test_version_1_still_opens():
    experiment = jb.Experiment.load(ROOT / "tests/stored/experiment-1.json")
    assert experiment.ask() == [(3, "=A1", 2), (5, 7, 2)]
    assert experiment.estimates()["estimate"].tolist() == pytest.approx([1, 0.4, 0])
