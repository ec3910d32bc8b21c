import jax
import numpy as np
import pandas as pd
import pytest
from cases import assert_same_runs, shared_data
from scipy import stats

import jaxbai as jb
from jaxbai.numerics.random import below

CLEAN = "model,ok,cost\nNA,1,0.5\n007,0,1.25\nNA,0,0.75\n007,1,2\n=A1,1,1000.5\n"
SAVED_AS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons and decimal points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "other case and spacing": CLEAN.replace("model,ok,cost", " Model , OK,COST").replace(
        ",1", ", 1"
    ),
    "empty rows": "\n" + CLEAN.replace("\n007", "\n\n,,\n  \n007") + "\n\n",
    "a title": "Runs, by cost\nsep=,\n\n" + CLEAN,
    "TRUE and FALSE": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",False,"),
    "thousands": CLEAN.replace("1000.5", '"1,000.5"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "a column of notes": CLEAN.replace("\n", ',"two\nlines"\n'),
}
REFUSED = {
    "line 3: cost is '', not a finite number": CLEAN.replace("1.25", ""),
    "line 5: cost is '~1.25'": "title\n\n" + CLEAN.replace("1.25", "~1.25"),
    "line 4: cost is 'nan'": CLEAN.replace("\n007,0,1.25", "\n\n007,0,nan"),
    "line 5: cost is 'x'": CLEAN.replace("\n", ',"two\nlines"\n').replace("1.25", "x"),
    "line 3: 4 fields, but the header has 3": CLEAN.replace("1.25", "1,25"),
    "line 3: cost is ''": CLEAN.replace(",1.25", ""),
    "line 3: .*stray quotation mark": CLEAN.replace("007,0", '"007,0'),
    "line 3: model is '', but every row needs an arm": CLEAN.replace("007,0", ",0"),
    "line 4: model is 'na', but 'NA' elsewhere": CLEAN.replace("NA,0", "na,0"),
    "line 7: .*row of totals": CLEAN + "Total,3,1005\n",
    "line 3: cost is '-1.25', but a ratio": CLEAN.replace("1.25", "-1.25"),
    "line 6: .*that arm has no ratio": CLEAN.replace("1000.5", "0"),
    "line 2: cost is '1,250'.*decimal or a thousands mark": "model;ok;cost\na;1;1,250\nb;0;3\n",
    "no columns named 'cost': it has model, ok, price": CLEAN.replace("cost", "price"),
    "2 columns named 'cost'": "model,ok,cost,cost\na,1,1,2\nb,1,1,2\n",
    "no rows": "model,ok,cost\n",
    "it names 1": "model,ok,cost\na,1,1\n",
    "is empty": "",
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "runs.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return jb.Empirical.from_csv(path, arm="model", reward="ok", cost="cost", **options)

    return read


@pytest.mark.parametrize("text", [CLEAN, *SAVED_AS.values()], ids=["clean", *SAVED_AS])
def test_files_as_people_save_them(read, text):
    bandit = read(text)
    assert bandit.labels == ("007", "=A1", "NA")
    assert bandit.rows.reward.tolist() == [0, 1, 1, 1, 0]
    assert bandit.rows.cost.tolist() == [1.25, 2, 1000.5, 0.5, 0.75]


@pytest.mark.parametrize(("message", "text"), REFUSED.items(), ids=REFUSED)
def test_a_refusal_names_the_cause_and_the_line(read, message, text):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_options_settle_what_a_file_leaves_open(read):
    text = "model;ok;cost\né;1;1,250\nb;0;3\n"
    assert read(text, decimal=",").rows.cost.tolist() == [3, 1.25]
    assert read(text, decimal=".").rows.cost.tolist() == [3, 1250]
    with pytest.raises(ValueError, match="not utf-8 text"):
        read(text.encode("cp1252"), decimal=",")
    assert read(text.encode("cp1252"), decimal=",", encoding="cp1252").labels == ("b", "é")


def test_stated_bounds(read):
    assert read(CLEAN).costs.from_data
    with pytest.raises(ValueError, match=r"line 6: cost is '1000\.5', outside Bounded"):
        read(CLEAN, costs=jb.Bounded(0, 10))
    assert read(CLEAN, costs=jb.Bounded(0, 10, clip=True)).averages.cost[1] == 10


def test_a_frame_with_a_missing_value_is_refused_by_row():
    frame = pd.DataFrame({"a": [1, 2], "r": [0.5, None]}, index=["x", "y"])
    with pytest.raises(ValueError, match="row y: r is 'nan'"):
        jb.Empirical.from_frame(frame, arm="a", reward="r")


@pytest.mark.parametrize("weight", [None, "n"])
def test_rows_are_resampled_whole_and_by_weight(weight):
    frame = pd.DataFrame({"a": list("xyxxxxy"), "r": np.arange(7), "n": [1, 2, 0, 5, 0.5, 3, 1]})
    bandit = jb.Empirical.from_frame(
        frame.assign(c=frame["r"] + 1), arm="a", reward="r", cost="c", weight=weight
    )
    history = jb.trace(jb.GenieAided([1.0, 1.0], [5000, 5000]), bandit)
    np.testing.assert_array_equal(history.costs, history.rewards + 1)
    counts = np.bincount(history.rewards.astype(int).ravel())
    weights = frame["n"] if weight else pd.Series(np.ones(7))
    expected = 5000 * weights / weights.groupby(frame["a"]).transform("sum")
    assert counts.sum() == counts[expected > 0].sum()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-3


def test_every_row_of_a_long_table_can_be_reached():
    word, count = np.random.default_rng(0).integers(0, [[2**32], [2**31]], (2, 10_000), np.uint32)
    np.testing.assert_array_equal(below(word, count), word.astype(np.uint64) * count >> 32)


@pytest.mark.parametrize("policy", [jb.SuccessiveElimination(), jb.KLLUCB(), jb.Betting()])
@pytest.mark.long
def test_many_arms_far_from_zero(policy):
    rng = np.random.default_rng(0)
    arms = np.repeat(np.arange(17), 30)
    frame = pd.DataFrame(
        {"a": arms, "r": 1e9 + rng.random(510) + (arms == 5), "n": rng.integers(1, 9, 510)}
    )
    bandit = jb.Empirical.from_frame(frame, arm="a", reward="r", weight="n")
    result = jb.run(policy, bandit, seeds=64)
    assert (result.label == 5).all()
    assert_same_runs(
        result,
        jax.jit(jax.vmap(lambda seed: jb.simulate(policy, bandit, seed)))(np.arange(64)),
        0.9,
    )


@pytest.mark.long
def test_the_caption_contest_takes_fewer_votes_than_it_did():
    path = shared_data("caption-contest-663.csv")
    bandit = jb.Empirical.from_csv(path, arm="caption", reward="rating", weight="votes")
    result = jb.simulate(jb.Betting(), bandit, 0, delta=0.05, max_samples=729_225)
    assert result.stopped
    assert bandit.labels[result.arm] == "c3718"
