"""Summaries, checkpoints, stored results, and several devices or processes."""

import os
import shutil
import socket
import stat
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from cases import DEFAULT, ROOT, SHUFFLED, assert_same_runs

import jaxbai as jb
from jaxbai.simulation import memory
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
from jaxbai.simulation import checkpoint, summarize as summarizing
summarizing._FIRST_SEGMENT = 7000
write = checkpoint.write_archive
checkpoint.write_archive = lambda *arguments: (write(*arguments), os._exit(9))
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


def interrupt(monkeypatch, *arguments, **settings):
    """Leave a checkpoint of the first segment."""
    tally = summarizing._tally

    def first_only(batch, runs, bar):
        if runs.start:
            raise KeyboardInterrupt
        return tally(batch, runs, bar)

    with monkeypatch.context() as patch:
        patch.setattr(summarizing, "_tally", first_only)
        with pytest.raises(KeyboardInterrupt):
            jb.summarize(*arguments, **settings)


def own_policy(width):
    """Policies of one name and the same fields, as before and after an edit."""

    class Mine(jb.SuccessiveElimination):
        def radius(self, *arguments):
            return width * super().radius(*arguments)

    return Mine()


def test_a_checkpoint_notices_a_changed_rule(tmp_path, monkeypatch, short_segments):
    path, before, after = tmp_path / "job.npz", own_policy(1.0), own_policy(1.001)
    interrupt(monkeypatch, before, DEFAULT, seeds=4000, checkpoint=path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match=r"job\.npz was begun with another rule"):
        jb.summarize(after, DEFAULT, seeds=4000, checkpoint=path)
    assert path.read_bytes() == content
    table = jb.summarize(before, DEFAULT, seeds=4000, checkpoint=path)
    pd.testing.assert_frame_equal(jb.summarize(after, DEFAULT, seeds=4000, checkpoint=path), table)


def test_a_checkpoint_notices_a_changed_bandit(tmp_path, monkeypatch, short_segments):
    def own_bandit(sigma):
        class Mine(jb.Bandit):
            means: jb.Array = jb.field(per_arm=True)

            def sample(self, state, round, rng):
                return state, self.means + sigma * rng.normal(self.means.shape)

        return Mine([1.0, 0.0])

    policy = jb.SuccessiveElimination()
    settings = {"assume": jb.GaussianNoise(1), "seeds": 4000, "checkpoint": tmp_path / "job.npz"}
    interrupt(monkeypatch, policy, own_bandit(1.0), **settings)
    with pytest.raises(ValueError, match="another rule"):
        jb.summarize(policy, own_bandit(0.99), **settings)


def test_unfinished_stored_checkpoints(tmp_path, monkeypatch):
    def resume(name):
        shutil.copy(ROOT / "tests/stored" / name, tmp_path / name)
        with jax.enable_x64(False):
            return jb.summarize(jb.WTCS(0.5), DEFAULT, seeds=4000, checkpoint=tmp_path / name)

    for name in ("checkpoint-2.npz", "checkpoint-1-unfinished.npz"):
        assert resume(name)[["runs", "cost"]].values.tolist() == [[4000, 493]]
    monkeypatch.setattr("jaxbai.simulation.checkpoint._UNCHANGED", ())  # as if its rule had changed
    with pytest.raises(ValueError, match="unfinished checkpoint of another version"):
        resume(name)
    assert (tmp_path / name).read_bytes() == (ROOT / "tests/stored" / name).read_bytes()


def test_a_bad_checkpoint_path_is_found_before_the_work(tmp_path, compilations):
    for path in (tmp_path / "absent/job.npz", tmp_path):
        with pytest.raises(OSError, match="cannot write"):
            jb.summarize(jb.LUCB(), jb.Gaussian(np.arange(7)), checkpoint=path)
    assert not compilations


def test_saving_takes_the_longest_name_and_syncs_the_folder(tmp_path, monkeypatch):
    path, synced = tmp_path / ("x" * 255), []
    monkeypatch.setattr(
        os,
        "fsync",
        lambda file: synced.append((stat.S_ISDIR(os.fstat(file).st_mode), path.exists())),
    )
    jb.Result.load(ROOT / "tests/stored/result-1.npz").save(path)
    assert synced == [(False, False), (True, True)]
    assert list(tmp_path.iterdir()) == [path]


CGROUPS = {
    "0::/job/step": {
        "job/step/memory.max": "max",
        "job/memory.max": "900000000",
        "job/memory.current": "800000000",
        "job/memory.stat": "anon 7\ninactive_file 50000000",
    },
    "5:cpu:/other\n4:memory:/docker/abc": {
        "memory/memory.limit_in_bytes": "900000000",
        "memory/memory.usage_in_bytes": "800000000",
        "memory/memory.stat": "total_inactive_file 50000000",
    },
}


@pytest.mark.parametrize("membership", CGROUPS, ids=["v2", "v1"])
def test_run_keeps_within_a_container(membership, tmp_path, monkeypatch):
    for name, text in (CGROUPS[membership] | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "own")
    with pytest.raises(ValueError, match=r"half of the 0\.15 GB that is free"):
        jb.run(jb.WTCS(0.5), DEFAULT, seeds=5_000_000)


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
if address:
    rank = int(address[1])
    for call, own, message in (
        (jb.run, {"key": rank}, "different settings (key)"),
        (jb.summarize, {"sample_cost": rank}, "different settings (sample_cost)"),
        (jb.run, {"max_samples": -rank or 1000}, "max_samples must be"),
        ([jb.run, jb.summarize][rank], {}, "different settings (function"),
        (jb.summarize, {"checkpoint": out + "/absent/job.npz"}, "there is no folder"),
    ):
        try:
            call(*arguments, **settings, **own)
        except (ValueError, OSError) as error:
            assert message in str(error), error
        else:
            sys.exit(f"accepted {own}")
jb.run(*arguments, **settings).save(out + ".npz")
table = jb.summarize(*arguments, **settings, checkpoint=out + "-checkpoint.npz")
table.to_json(out + ".json", double_precision=15)
print(jax.local_device_count(), jax.process_count())
"""


@pytest.mark.long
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
