"""`select`, `Conclusion`, races run live, and `analyze`."""

import random
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest

import jaxbai as jb

ARMS, UNIT = ["a", "b", "c", "d"], jb.Bounded(0, 1)
MEANS = np.array([0.3, 0.7, 0.55, 0.2])
SCORES = (np.random.default_rng(0).random((4000, 4)) < MEANS).astype(float)
TASKS = range(300)


def score(arm, task):
    return SCORES[task, ARMS.index(arm)]


def recorded(evaluate, calls):
    def wrapped(arm, task):
        answer = evaluate(arm, task)
        calls.append((arm, task))
        return answer

    return wrapped


def uneven(arm, task):
    time.sleep(random.choice([0, 0, 0, 0.002]))
    return score(arm, task)


def assert_same(one, other):
    assert (one.best, one.samples, one.epsilon) == (other.best, other.samples, other.epsilon)
    pd.testing.assert_frame_equal(one.table, other.table, check_exact=True)


def test_a_benchmark_is_raced_in_random_order_and_no_call_is_wasted():
    calls = []
    verdict = jb.select(recorded(score, calls), ARMS, UNIT, tasks=TASKS)
    assert (verdict.best, verdict.leader, verdict.plausible, verdict.epsilon) == (
        "b",
        "b",
        ["b"],
        0,
    )
    assert len(set(calls)) == len(calls) == verdict.samples < 0.7 * 4 * len(TASKS)
    order = [task for arm, task in calls if arm == "b"]
    assert order != sorted(order)
    assert [task for arm, task in calls if arm == "d"] == order[: verdict.table["pulls"]["d"]]
    truth = SCORES[TASKS].mean(0) - SCORES[TASKS, 1].mean()
    assert ((verdict.table["lower"] <= truth) & (truth <= verdict.table["upper"])).all()
    assert jb.select(score, ARMS, UNIT, tasks=TASKS, key=1).samples != verdict.samples


def test_a_tie_at_the_end_names_one_of_the_tied():
    tasks = [{"question": number} for number in TASKS]
    verdict = jb.select(lambda arm, task: arm in "ac", ARMS, UNIT, tasks=tasks)
    assert sorted(verdict.plausible) == ["a", "c"]
    assert verdict.best in "ac"
    assert verdict.table["pulls"].max() == len(tasks)


@pytest.mark.parametrize(
    "settings",
    [{}, {"tasks": TASKS}, {"budget": 250}, {"policy": jb.LUCB(), "delta": 0.5}],
    ids=str,
)
def test_the_order_in_which_calls_finish_changes_nothing(settings):
    calls = []
    first = jb.select(recorded(uneven, calls), ARMS, UNIT, workers=4, **settings | {"key": 0})
    assert_same(first, jb.select(uneven, ARMS, UNIT, workers=4, **settings))
    assert len(set(calls)) == len(calls) >= first.samples
    if "budget" in settings:
        assert 180 < first.samples <= len(calls) <= 250
    elif "policy" in settings:
        assert len({task for _, task in calls}) == len(calls)
    else:
        assert_same(first, jb.select(score, ARMS, UNIT, **settings))


def test_a_policy_that_waits_for_its_answers_is_not_planned_past_them():
    verdict = jb.select(score, ARMS, UNIT, policy=jb.SequentialHalving(400), workers=3)
    assert verdict.best == "b"
    assert verdict.samples <= 400


def test_a_slow_call_does_not_hold_up_the_others():
    calls, enough = [], threading.Event()

    def evaluate(arm, task):
        if (arm, task) == ("a", 0):
            assert enough.wait(60)
        elif len(calls) > 200:
            enough.set()
        return score(arm, task)

    assert jb.select(recorded(evaluate, calls), ARMS, UNIT, workers=2).best == "b"


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("kind", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interruption_loses_no_answer(kind, workers, tmp_path):
    calls, path = [], tmp_path / "race.db"

    def fails(arm, task):
        if (arm, task) == ("b", 10):
            if kind is ZeroDivisionError:
                raise kind
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.05)
        return uneven(arm, task)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(kind) as caught:
        jb.select(recorded(fails, calls), ARMS, UNIT, workers=workers, path=path)
    signal.signal(signal.SIGINT, before)
    assert caught.value.conclusion.best is None
    assert caught.value.conclusion.samples >= 40
    resumed = jb.select(recorded(score, calls), ARMS, UNIT, path=path, budget=120)
    assert len(calls) == len(set(calls)) == 120
    assert_same(resumed, jb.select(score, ARMS, UNIT, budget=120))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"evaluate": lambda *_: np.nan}, r"evaluate\('a', 0\): .* finite.* such as the worst"),
        ({"evaluate": lambda *_: 7}, "7.0 is outside Bounded.*state wider bounds"),
        ({"evaluate": lambda *_: None}, "must be a number; got None"),
        ({"arms": ["a", "a"]}, "named twice: give each its own name"),
        ({"tasks": []}, "tasks is empty: list at least one"),
        ({"tasks": [1, 2, 1]}, "the task 1 is listed twice"),
        ({"tasks": pd.DataFrame({"q": [1]})}, "tasks must be a list"),
        ({"rewards": None}, r"rewards must be .*jb\.Bounded\(low, high\)"),
        ({"tasks": TASKS, "policy": jb.Betting()}, r"tasks run out: use jb\.Race"),
        ({"workers": 0}, "workers must be a whole number"),
    ],
)
def test_bad_input_says_what_to_do(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jb.select(**{"evaluate": score, "arms": ARMS, "rewards": UNIT} | change)


@pytest.mark.parametrize("noise", [jb.GaussianNoise(1e-3), jb.GaussianNoise()], ids=repr)
def test_a_vast_shared_effect_cancels_and_minimize_keeps_the_users_sign(noise):
    rng = np.random.default_rng(1)
    losses = 1e9 * rng.normal(size=(4000, 1)) + 1e-3 * (2 * MEANS + rng.normal(size=(4000, 4)))
    verdict = jb.select(lambda arm, task: losses[task, arm], 4, noise, minimize=True, budget=16_000)
    table, truth = verdict.table, 2e-3 * (MEANS - MEANS[3])
    assert verdict.best == 3
    assert ((table["lower"] <= truth) & (truth <= table["upper"])).all()
    assert table["difference"].tolist() == pytest.approx(truth, abs=1e-3)


def test_a_live_race_repeats_the_simulated_run():
    history = jb.trace(jb.Race(), jb.Bernoulli(MEANS), 0)
    verdict = jb.select(lambda arm, task: history.rewards[task, arm], 4, UNIT)
    np.testing.assert_array_equal(verdict.table["pulls"], history.pulls[-1])


def test_a_cancelled_pull_makes_its_task_a_tie(tmp_path):
    experiment = jb.Experiment(jb.Race(), ARMS, UNIT, tasks=TASKS)
    assert experiment.conclusion().plausible == ARMS
    for turn in range(10):
        first, *others = experiment.ask()
        assert {first.task} == {pull.task for pull in others}
        experiment.tell({pull.id: pull.arm == "b" for pull in others})
        experiment.cancel(first.id) if turn < 5 else experiment.tell({first.id: 0})
    so_far = experiment.conclusion()
    assert so_far.table["difference"].tolist() == [-0.5, 0, -0.5, -0.5]
    assert (so_far.best, so_far.leader, so_far.samples) == (None, "b", 35)
    assert 0 < so_far.epsilon < 1
    experiment.save(tmp_path / "a.json")
    assert_same(jb.Experiment.load(tmp_path / "a.json").conclusion(), so_far)


@pytest.mark.parametrize(("level", "scale"), [(0, 1e-12), (1e9, 1e-2), (0, 1e12)])
def test_a_conclusion_reads_at_any_scale(level, scale):
    names = ["<b>$x_$", "two\nlines\x1b[31m", "007", "_" + "long" * 40]
    verdict = jb.select(
        lambda arm, task: level + scale * SCORES[task, names.index(arm)],
        names,
        jb.Bounded(level, level + scale),
        budget=200,
    )
    headline, _, *rows = repr(verdict).splitlines()
    assert headline.startswith("No verdict yet")
    assert len(rows) == 4
    assert all(row.isprintable() and len(row) < 140 for row in rows)
    shown = sorted(float(row.split()[2].replace(",", "")) for row in rows)
    assert shown == pytest.approx(sorted(verdict.table["estimate"]), abs=scale / 100, rel=0)
    assert "<b>" not in verdict._repr_html_()
    if level:
        ax = verdict.plot()
        ax.figure.canvas.draw()
        assert len(ax.get_legend().get_texts()) == 4


def batches(rates, counts):
    rng = np.random.default_rng(0)
    rows = [
        (day, arm, count, rng.binomial(count, rate))
        for day, pairs in enumerate(zip(rates, counts, strict=True))
        for arm, rate, count in zip("ab", *pairs, strict=True)
    ]
    return pd.DataFrame(rows, columns=["day", "page", "views", "clicks"])


DAILY = {"arm": "page", "reward": "clicks", "count": "views", "batch": "day", "rewards": UNIT}


def test_totals_are_compared_within_each_day(tmp_path):
    log = batches([(0.5, 0.54), (0.1, 0.14)] * 6, [(9000, 1000), (1000, 9000)] * 6)
    pooled = log.groupby("page")[["clicks", "views"]].sum()
    assert (pooled["clicks"] / pooled["views"]).idxmax() == "a"
    verdict = jb.analyze(log, **DAILY)
    assert verdict.best == "b"
    assert verdict.table["lower"]["a"] < -0.04 < verdict.table["upper"]["a"]
    assert jb.analyze(log, **DAILY, minimize=True).best == "a"

    experiment = jb.Experiment(jb.Race(batch=10**8), ["a", "b"], UNIT)
    assert experiment.allocation().to_dict() == {"a": 0.5, "b": 0.5}
    for _, day in log.groupby("day"):
        if not experiment.done:
            experiment.observe({row.page: (row.views, row.clicks) for row in day.itertuples()})
            experiment.save(tmp_path / "a.json")
            experiment = jb.Experiment.load(tmp_path / "a.json")
    assert_same(experiment.conclusion(), verdict)
    assert experiment.allocation().to_dict() == {"a": 0, "b": 1}


def test_a_batch_told_pull_by_pull_is_its_totals():
    told, observed = (jb.Experiment(jb.Race(batch=101), ["a", "b"], UNIT) for _ in range(2))
    rng = np.random.default_rng(0)
    for _ in range(3):
        pulls = pd.DataFrame(told.ask())
        assert pulls["arm"][:4].tolist() == ["a", "b", "a", "b"]
        pulls["x"] = rng.uniform(0.4, 0.6, 101)
        told.cancel(pulls["id"][:7])
        told.tell(pulls[7:].set_index("id")["x"])
        arms = pulls[7:].groupby("arm")["x"]
        observed.observe({arm: (len(x), x.sum(), (x**2).sum()) for arm, x in arms})
    pd.testing.assert_frame_equal(told.conclusion().table, observed.conclusion().table)


@pytest.mark.parametrize(
    ("totals", "message"),
    [
        ({"z": (1, 1)}, "'z' is repeated, or no arm"),
        ({"a": 5}, r"needs \(count, total\)"),
        ({"a": (5, 100)}, "total must be that of `count` rewards from 0 to 1"),
        ({"a": (5, np.nan)}, "total must be"),
        ({"a": (2.5, 1)}, "count must be a whole number"),
        ({"a": (10, 5, 1)}, "sum of squares"),
        ({"a": (10, 5, 6)}, "sum of squares"),
        ({"a": (0, 0)}, "batch is empty"),
    ],
)
def test_impossible_totals_are_refused(totals, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jb.Experiment(jb.Race(batch=10), ["a", "b"], UNIT).observe(totals)


def test_the_order_of_a_log_without_batches_cannot_mislead():
    clicks = [1] * 1000 + [0] * 1000
    log = pd.DataFrame({"page": ["a"] * 2000 + ["b"] * 2000, "click": clicks + clicks[::-1]})
    verdict = jb.analyze(log, arm="page", reward="click", rewards=UNIT)
    assert (verdict.best, verdict.samples) == (None, 4000)
    wide = pd.DataFrame(SCORES, columns=ARMS).sort_values(["b", "a"], ascending=[True, False])
    assert jb.analyze(wide.reset_index(), task="index", rewards=UNIT).best == "b"
    with pytest.raises(ValueError, match=r"click is '1', outside Bounded"):
        jb.analyze(log, arm="page", reward="click", rewards=jb.Bounded(0, 0.5))


@pytest.mark.parametrize("sigma", [1, 2])
def test_the_guard_sees_through_a_shared_effect(sigma):
    rng = np.random.default_rng(0)
    rewards = 1e6 * rng.normal(size=(4000, 1)) + MEANS + sigma * rng.normal(size=(4000, 4))
    verdict = jb.select(lambda arm, task: rewards[task, arm], 4, jb.GaussianNoise(1.0))
    assert verdict.best == (1 if sigma == 1 else None)
    assert (verdict.withheld is None) == (sigma == 1)
