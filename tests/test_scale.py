"""Summaries, checkpoints, stored results, and several devices or processes."""

import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from cases import DEFAULT, ROOT, SHUFFLED, assert_same_runs

import jaxbai as jb
from jaxbai.simulation import summarize as summarizing

SWEEP = {
    "delta": [0.1, 0.01, 0.001],
    "sample_cost": 1.3,
    "seeds": 5000,
    "max_samples": [330, 10**6, 10**6],
}


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(summarizing, "_FIRST_SEGMENT", 3000)
    monkeypatch.setattr(summarizing, "_SECONDS_A_SEGMENT", 0)


def test_summarize_is_the_summary_of_run(short_segments):
    table = jb.summarize(jb.PSWSE(), DEFAULT, **SWEEP)
    assert 0 < table["cut_off"][0] < 1
    pd.testing.assert_frame_equal(
        table, jb.run(jb.PSWSE(), DEFAULT, **SWEEP).summary(), check_exact=True
    )


def test_a_killed_job_resumes_to_the_same_summary(tmp_path, monkeypatch):
    path = tmp_path / "job.npz"
    code = f"""
import os, jaxbai as jb
from jaxbai.simulation import summarize as summarizing
summarizing._FIRST_SEGMENT = 7000
write = summarizing.write_archive
summarizing.write_archive = lambda *arguments: (write(*arguments), os._exit(9))
bandit = jb.Gaussian([2, 1.5, 1, 0.5, 0], 10, 1)
jb.summarize(jb.PSWSE(), bandit, checkpoint={str(path)!r}, **{SWEEP})
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 9
    for change in ({"key": 1}, {"seeds": 5001}, {"delta": [0.1, 0.01, 0.002]}):
        with pytest.raises(
            ValueError,
            match=rf"job\.npz is a checkpoint of other settings \({next(iter(change))}\)",
        ):
            jb.summarize(jb.PSWSE(), DEFAULT, checkpoint=path, **SWEEP | change)
    for name, policy, bandit in (
        ("policy", jb.PSWSE(wait=1), DEFAULT),
        ("bandit", jb.PSWSE(), SHUFFLED),
    ):
        with pytest.raises(ValueError, match=name):
            jb.summarize(policy, bandit, checkpoint=path, **SWEEP)

    expected, simulated, tally = jb.summarize(jb.PSWSE(), DEFAULT, **SWEEP), [], summarizing._tally
    monkeypatch.setattr(
        summarizing, "_tally", lambda b, runs, bar: simulated.append(runs) or tally(b, runs, bar)
    )
    resumed = jb.summarize(jb.PSWSE(), DEFAULT, checkpoint=path, **SWEEP)
    assert simulated == [range(7000, 15_000)]
    pd.testing.assert_frame_equal(resumed, expected, check_exact=True)


def test_another_file_is_never_taken_for_a_checkpoint(tmp_path):
    path = tmp_path / "notes.npz"
    path.write_text("precious")
    with pytest.raises(ValueError, match=r"notes\.npz cannot be read as a jaxbai checkpoint"):
        jb.summarize(jb.PSWSE(), DEFAULT, checkpoint=path)
    assert path.read_text() == "precious"


def test_a_result_comes_back_whole(tmp_path):
    frame = pd.DataFrame({"a": ["007", "NA"], "r": [1.0, 0.2], "c": [0.3, 1.0]})
    bandit = jb.Empirical.from_frame(frame, arm="a", reward="r", cost="c")
    result = jb.run(jb.SEUG(), bandit, delta=[0.1, 0.01], seeds=5, key=3, keep="pulls")
    result.save(tmp_path / "runs")
    loaded = jb.Result.load(tmp_path / "runs")
    pd.testing.assert_frame_equal(loaded.summary(), result.summary())
    for name in (
        "arm",
        "correct",
        "status",
        "rounds",
        "samples",
        "cost",
        "spend",
        "pulls",
        "label",
    ):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(result, name), strict=True)
    assert loaded.settings["policy"] == {"type": "SEUG"}
    assert loaded.settings["key"] == [0, 3]
    loaded.save(tmp_path / "again")
    assert jb.Result.load(tmp_path / "again").settings == loaded.settings
    (tmp_path / "runs").write_bytes((tmp_path / "runs").read_bytes()[:-99])
    with pytest.raises(ValueError, match="runs cannot be read as a jaxbai result"):
        jb.Result.load(tmp_path / "runs")


def test_version_1_still_opens(tmp_path):
    table = jb.Result.load(ROOT / "tests/stored/result-1.npz").summary()
    assert table[["delta", "runs", "cost"]].values.tolist() == [[0.1, 3, 393], [0.01, 3, 493]]
    (path := tmp_path / "job.npz").write_bytes(
        (ROOT / "tests/stored/checkpoint-1.npz").read_bytes()
    )
    with jax.enable_x64(False):
        resumed = jb.summarize(jb.WTCS(0.5), DEFAULT, delta=[0.1, 0.01], seeds=3, checkpoint=path)
    pd.testing.assert_frame_equal(resumed, table)


LAYOUT = """
import sys, jax
out, *address = sys.argv[1:]
if address:
    jax.distributed.initialize(address[0], 2, int(address[1]), coordinator_bind_address=address[0])
import jaxbai as jb
arguments = jb.PSWSE(), jb.Gaussian([2, 1.5, 1, 0.5, 0], 10, 1)
settings = {"delta": [0.1, 0.01, 0.001], "seeds": 11_111}
jb.run(*arguments, **settings).save(out + ".npz")
table = jb.summarize(*arguments, **settings, checkpoint=out + "-checkpoint.npz")
table.to_json(out + ".json", double_precision=15)
print(jax.local_device_count(), jax.process_count())
"""


def test_one_device_four_devices_and_two_processes_agree(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    layouts = {"four": ([], "4"), "first": ([address, "0"], "1"), "second": ([address, "1"], "1")}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", LAYOUT, str(tmp_path / name), *arguments],
            env=os.environ | {"JAX_NUM_CPU_DEVICES": devices, "JAX_PLATFORMS": "cpu"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for name, (arguments, devices) in layouts.items()
    ]
    try:
        printed = [process.communicate(timeout=200)[0].splitlines()[-1:] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert printed == [["4 1"], ["1 2"], ["1 2"]]
    expected = jb.run(jb.PSWSE(), DEFAULT, delta=[0.1, 0.01, 0.001], seeds=11_111)
    for name in layouts:
        assert_same_runs(jb.Result.load(tmp_path / f"{name}.npz"), expected, share=0.999)
        table = pd.read_json(tmp_path / f"{name}.json")
        pd.testing.assert_frame_equal(table, expected.summary(), check_dtype=False, rtol=1e-3)
