"""The file from which `summarize` resumes."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import jax
import numpy as np

from jaxbai.classical import KLLUCB, TopTwo, TrackAndStop, Uniform
from jaxbai.core.run import Setup
from jaxbai.numerics.arrays import HostArray
from jaxbai.policies import (
    LUCB,
    PSWSE,
    SEUG,
    SEUGV,
    WTCS,
    Batched,
    GenieAided,
    PacedElimination,
    SuccessiveElimination,
)
from jaxbai.simulation.batch import Batch, progress_bar
from jaxbai.simulation.fingerprint import differences, fingerprints
from jaxbai.simulation.hosts import exchange, failing_together
from jaxbai.simulation.result import Result
from jaxbai.simulation.tally import Tally
from jaxbai.storage.files import AnyPath, read_archive, reading, require_writable, write_archive

_PROBE_PLACES, _PROBES_A_PLACE = 32, 32
_FLIPS_ALLOWED = 1  # Another processor may round a last bit the other way.
# These give the runs that they gave when checkpoints were at version 1, which had no probes.
_UNCHANGED = (
    WTCS,
    PSWSE,
    SuccessiveElimination,
    LUCB,
    SEUG,
    SEUGV,
    TrackAndStop,
    TopTwo,
    KLLUCB,
    Uniform,
)


class Checkpoint:
    """The tally of a batch's first so many runs. Only the first process touches the file.

    Digests tell whether the settings have changed, but not whether the code has. So an unfinished
    checkpoint also holds the outcomes of some probe runs, which must come out the same to resume.
    """

    def __init__(self, path: AnyPath, batch: Batch) -> None:
        self._path, self._batch = Path(path), batch
        self._digests = fingerprints(batch.settings)

    def read(self) -> list[Tally]:
        """The tally so far, if there is one."""
        with failing_together():
            stored = self._load() if jax.process_index() == 0 else ()
        stored = exchange(stored)[0]
        return [Tally(*stored)] if stored else []

    def write(self, tally: Tally) -> None:
        with failing_together():
            if jax.process_index() == 0:
                probes = {} if self._is_whole(tally) else {"probes": self._probes}
                about = {"digests": self._digests}
                write_archive(self._path, "checkpoint", about, tally._asdict() | probes)

    def _load(self) -> Sequence[HostArray]:
        if not self._path.is_file():
            require_writable(self._path)
            return ()
        with reading(self._path, "checkpoint"):
            about, arrays = read_archive(self._path, "checkpoint")
            others = differences(self._digests, about["digests"])
            probes = arrays.pop("probes", None)
            tally = Tally(**arrays)
        if others:
            raise ValueError(
                f"{self._path} is a checkpoint of other settings ({', '.join(others)}): "
                "repeat those, or name another file"
            )
        if not self._is_whole(tally):
            require_writable(self._path)
            self._require_same_runs(probes)
        return tally

    def _is_whole(self, tally: Tally) -> bool:
        return tally.runs.sum() == self._batch.seeds.n_runs

    def _require_same_runs(self, stored: HostArray | None) -> None:
        cure = "finish it with the code that began it, or name another file"
        if stored is None and _as_in_version_1(self._batch.job.setup):
            return
        if stored is None or stored.shape != self._probes.shape:
            raise ValueError(
                f"{self._path} is an unfinished checkpoint of another version, and cannot show "
                f"that the policy's rule is still the same: {cure}"
            )
        same = np.isclose(stored, self._probes, rtol=1e-5, atol=0, equal_nan=True)
        changed = np.count_nonzero(~same.all(axis=1))
        if changed > _FLIPS_ALLOWED:
            raise ValueError(
                f"{self._path} was begun with another rule for the policy or the bandit, since "
                f"{changed:,} of {len(stored):,} repeated runs now end differently: {cure}"
            )

    @cached_property
    def _probes(self) -> HostArray:
        """A row for each of some runs, which are spread over all the instances."""
        n_runs = self._batch.seeds.n_runs
        rows: dict[int, HostArray] = {}

        def deliver(numbers: range, instance: HostArray, ended: Result) -> None:
            outcomes = ended.arm, ended.correct, ended.samples, *ended.measures().values()
            rows.update(zip(numbers, np.array(outcomes, float).T, strict=True))

        last = max(0, n_runs - _PROBES_A_PLACE)
        with progress_bar(0, False) as bar:
            for place in range(_PROBE_PLACES):
                start = last * place // (_PROBE_PLACES - 1)
                self._batch.simulate(range(n_runs)[start : start + _PROBES_A_PLACE], deliver, bar)
        return np.array([rows[number] for number in sorted(rows)])


def _as_in_version_1(setup: Setup) -> bool:
    policy = setup.policy.policy if type(setup.policy) is Batched else setup.policy
    if type(policy) is PacedElimination:
        return not np.any(setup.problem.epsilon)
    if type(policy) is GenieAided:
        return setup.problem.rewards.bounded and getattr(setup.problem.costs, "bounded", False)
    return type(policy) in _UNCHANGED
