import contextlib
import copy
import json
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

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
        "ratio cannot be minimised": {"costs": jb.Bounded(0, 1), "minimize": True},
        "needs bounded rewards": {"rewards": jb.GaussianNoise(1.0)},
    }.items():
        with pytest.raises((ValueError, TypeError), match=message):
            jb.Experiment(**good | change)


DAMAGE = {
    "Expecting|Unterminated": lambda text: text[:-30],
    "version, 3, is newer": lambda text: text.replace('"version": 2', '"version": 3'),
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


def test_version_2_still_opens():
    experiment = jb.Experiment.load(ROOT / "tests/stored/experiment-2.json")
    assert [(*pull, pull.task) for pull in experiment.ask()] == [(6, "=A1", 2, 6)]
    assert experiment.estimates()["estimate"].tolist() == pytest.approx([0.5, 0.25, 1])
    assert experiment.conclusion().leader == "$x_$"


class Layer(NamedTuple):
    weights: object
    bias: object


class Tabled(jb.LUCB):
    schedule: object = jb.field(default=None, table=True)
    extra: object = jb.field(default=None, static=True)


def test_a_field_that_cannot_be_saved_is_refused_before_any_work():
    with pytest.raises(TypeError, match=r"Tabled\.extra cannot be saved"):
        jb.Experiment(Tabled(extra=abs), 2, jb.Bounded(0, 1))


def test_tables_and_pytrees_save_and_load(tmp_path):
    def policy(last):
        layer = Layer(jnp.ones((2, 3)) / 3, jb.Sum(np.zeros(2), np.array([np.inf, last])))
        return Tabled({"layers": [layer], "steps": np.arange(16)}, ("a", 1))

    experiment = jb.Experiment(policy(0.1), 2, jb.Bounded(0, 1))
    experiment.tell({pull.id: pull.arm for pull in experiment.ask()})
    experiment.save(tmp_path / "a.json")
    assert jb.Experiment.load(tmp_path / "a.json", policy(0.1)).ask() == experiment.ask()
    with pytest.raises(ValueError, match="it was run with"):
        jb.Experiment.load(tmp_path / "a.json", policy(0.2))


def test_a_gap_that_float32_would_lose_is_kept_as_the_noise_decays():
    means, rng = np.array([30 + 2e-6, 30]), np.random.default_rng(0)
    for seed in range(8):
        policy = jb.Batched(jb.PacedElimination(), 200)
        experiment = jb.Experiment(policy, 2, jb.GaussianNoise(1.0, 3.0), seed=seed)
        finish(experiment, lambda pull: rng.normal(means[pull.arm], pull.round**-1.5))
        assert experiment.best == 0
        assert experiment.estimates()["estimate"].tolist() == pytest.approx(means, 0, 1e-6)


def test_a_long_run_without_decay_keeps_its_digits():
    rewards = 30 + np.random.default_rng(0).normal(size=(100_000, 2))
    experiment = jb.Experiment(jb.Batched(jb.PacedElimination(), 50_000), 2, jb.GaussianNoise(1.0))
    for _ in range(2):
        experiment.tell({pull.id: rewards.flat[pull.id] for pull in experiment.ask()})
    assert experiment.estimates()["estimate"].tolist() == pytest.approx(rewards.mean(0), 0, 1e-6)


@pytest.mark.parametrize("noise", [jb.Bounded(-5, 9), jb.GaussianNoise(1.0)], ids=repr)
def test_minimize_reports_in_the_users_sign(noise, tmp_path):
    experiment = jb.Experiment(jb.LUCB(), 3, noise, minimize=True)
    finish(experiment, lambda pull: [8, -4, 3][pull.arm]).save(tmp_path / "a.json")
    experiment = jb.Experiment.load(tmp_path / "a.json")
    table = experiment.estimates()
    assert experiment.best == 1
    assert table["estimate"].tolist() == pytest.approx([8, -4, 3])
    assert table["lower"][1] < -4 < table["upper"][1] < table["lower"][2]
    assert experiment.conclusion().table["difference"].tolist() == pytest.approx([12, 0, 7])


def test_noise_with_a_floor_and_correlation_repeats_the_simulated_run(tmp_path):
    bandit = jb.Gaussian([1.0, 0.7, 0.0], 2.0, 1.0, floor=0.05, correlation=0.9)
    history = jb.trace(jb.PacedElimination(), bandit, 0)
    rewards = dict(zip(history.rounds, history.rewards, strict=True))
    jb.Experiment(jb.PacedElimination(), 3, bandit.rewards).save(tmp_path / "a.json")
    experiment = jb.Experiment.load(tmp_path / "a.json")
    finish(experiment, lambda pull: rewards[pull.round][pull.arm])
    assert experiment.best == history.result.arm
    np.testing.assert_array_equal(experiment.estimates()["pulls"], history.pulls[-1])


def test_save_never_replaces_answers_that_it_lacks(tmp_path):
    path = tmp_path / "trial.json"
    started().save(path)
    first, second = jb.Experiment.load(path), jb.Experiment.load(path)
    first.tell({0: (1, 1)})
    second.tell({2: (0, 1)})
    kept = saved(first, path)
    for other in (second, started()):
        with pytest.raises(FileExistsError, match=r"lacks 1 of its answers.*overwrite=True"):
            other.save(path)
    differing = started()
    differing.tell({0: (0, 1)})
    with pytest.raises(FileExistsError, match="lacks 1 of its answers"):
        differing.save(path)
    assert path.read_text(encoding="utf-8") == kept
    second.tell({0: (1, 1)})
    second.save(path)
    started().save(path, overwrite=True)
    assert len(jb.Experiment.load(path).ask()) == 2
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("text", ["my notes", "[]", (ROOT / "tests/stored/experiment-1.json")])
def test_save_replaces_no_other_file(text, tmp_path):
    path, text = tmp_path / "a.json", text if isinstance(text, str) else text.read_text()
    path.write_text(text)
    with pytest.raises(FileExistsError, match=r"a\.json holds"):
        jb.Experiment(jb.LUCB(), 2, jb.Bounded(0, 1)).save(path)
    assert path.read_text() == text


def test_of_two_saves_at_once_only_one_wins(tmp_path, monkeypatch):
    path, refused = tmp_path / "a.json", []
    started().save(path)
    both, fsync = threading.Barrier(2), os.fsync

    def meet(descriptor):  # Without a lock, both get here after comparing and before replacing.
        with contextlib.suppress(threading.BrokenBarrierError):
            both.wait(0.5)
        fsync(descriptor)

    def save(experiment):
        try:
            experiment.save(path)
        except FileExistsError:
            refused.append(experiment)

    experiments = [jb.Experiment.load(path) for _ in range(2)]
    experiments[0].tell({0: (1, 1)})
    experiments[1].tell({2: (1, 1)})
    monkeypatch.setattr(os, "fsync", meet)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(save, experiments))
    assert len(refused) == 1


def test_the_limit_on_a_batch_counts_pulls():
    with pytest.raises(ValueError, match="at most 1,000,000 pulls; got 1,000,200"):
        jb.Experiment(jb.Batched(jb.PacedElimination(), 500_100), 2, jb.GaussianNoise(1.0))
    with pytest.raises(ValueError, match="0 to 1,000,000"):
        started().ask(10**9)


def test_a_copy_goes_its_own_way():
    experiment = started()
    for other in (copy.deepcopy(experiment), pickle.loads(pickle.dumps(experiment))):
        other.tell({0: (1, 1), 2: (0, 1)})
        assert [pull.round for pull in other.ask()] == [2, 2, 2]
    assert len(experiment.ask()) == 2


def test_answers_noisier_than_stated_withhold_the_verdict(tmp_path):
    rng = np.random.default_rng(0)
    experiment = jb.Experiment(jb.Batched(jb.PacedElimination(), 200), 2, jb.GaussianNoise(1.0))
    with pytest.warns(RuntimeWarning, match="no verdict: the answers scatter at least 2"):
        finish(experiment, lambda pull: rng.normal(pull.arm, 2.1))
    experiment.save(tmp_path / "a.json")
    for each in (experiment, jb.Experiment.load(tmp_path / "a.json")):
        conclusion = each.conclusion()
        assert (each.done, each.best, conclusion.best) == (True, None, None)
        assert (conclusion.plausible, conclusion.epsilon) == ([1, 0], np.inf)
        assert "larger sigma" in repr(each)
        assert "larger sigma" in repr(conclusion)


@pytest.mark.parametrize(("scale", "withheld"), [(1.0, False), (1.25, True)])
def test_the_guard_allows_for_decay_a_floor_and_correlation(scale, withheld):
    stated = jb.GaussianNoise(2.0, 1.0, floor=0.05, correlation=0.9)
    experiment = jb.Experiment(jb.PacedElimination(), 3, stated, delta=1e-9)
    pulls, rng = experiment.ask(1500), np.random.default_rng(0)
    draws = rng.normal(size=(pulls[-1].round + 1, 3))
    for round in range(1, len(draws)):
        draws[round] = 0.9 * draws[round - 1] + np.sqrt(1 - 0.9**2) * draws[round]
    sizes = {pull.id: 2.0 * scale * np.sqrt(1 / pull.round + 0.05) for pull in pulls}
    experiment.tell({pull.id: sizes[pull.id] * draws[pull.round, pull.arm] for pull in pulls})
    assert (experiment.conclusion().withheld is not None) == withheld
