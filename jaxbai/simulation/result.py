"""The outcome of every run."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jaxbai.core.run import Run
from jaxbai.core.status import Status
from jaxbai.numerics.arrays import HostArray, PyTree, namespace
from jaxbai.numerics.tree import Tree, field
from jaxbai.simulation.keep import LEADER_AT, SPEND, plain_values
from jaxbai.simulation.tally import Tally
from jaxbai.storage.describing import describe
from jaxbai.storage.files import AnyPath, read_archive, reading, write_archive
from jaxbai.storage.values import decode, encode

if TYPE_CHECKING:
    import pandas as pd

MEASURES = ("cost", "rounds", "samples", "spend")


class Result(Tree):
    """One entry a run: NumPy arrays of shape `(*batch, seeds)` from `run`, scalars from `simulate`.

    Attributes:
        arm: The arm named; −1 unless the run stopped.
        correct: Whether it is within epsilon of the best; false unless the run stopped.
        status: Why the run ended, as a `Status`.
        rounds: The round of the last step.
        samples: The number of pulls.
        cost: `rounds + sample_cost * samples`; NaN unless the run stopped.
        leader: The arm named, or the one that a run cut off by `max_samples` would have named.
        spend: For a ratio, the sum of the costs observed.
        correct_at: With `at`, whether the leader within each number of pulls is right, on a
            further axis.
        kept: What `keep` asked for, by name.
        inputs: The arguments that vary over the batch, by name.
        labels: The arms' names.
        settings: All the arguments of `run`; after `load`, as plain data.
    """

    arm: HostArray
    correct: HostArray
    status: HostArray
    rounds: HostArray
    samples: HostArray
    cost: HostArray
    leader: HostArray
    spend: HostArray | None
    correct_at: HostArray | None
    kept: dict[str, PyTree]
    inputs: dict[str, HostArray] | None = field(default=None, note=True)
    labels: tuple[Any, ...] | None = field(default=None, note=True)
    settings: dict[str, Any] | None = field(default=None, note=True)

    @classmethod
    def of(cls, run: Run, is_acceptable: Callable[[Any], Any], sample_cost: Any) -> "Result":
        """Read off ended runs, given which arms are right answers."""
        xp, kept = namespace(run), plain_values(run.kept)
        stopped, leaders = run.status == int(Status.STOPPED), kept.pop(LEADER_AT, None)
        cost = run.clock.round + sample_cost * run.clock.samples
        return cls(
            arm=xp.where(stopped, run.leader, np.int32(-1)),
            correct=is_acceptable(run.leader) & stopped,
            status=xp.minimum(run.status, int(Status.INVALID)).astype(np.int8),
            rounds=xp.asarray(run.clock.round),
            samples=xp.asarray(run.clock.samples),
            cost=xp.where(stopped, cost, np.nan),
            leader=xp.where(run.status <= int(Status.SAMPLE_CAP), run.leader, np.int32(-1)),
            spend=kept.pop(SPEND).astype(cost.dtype) if SPEND in kept else None,
            correct_at=None if leaders is None else is_acceptable(leaders) & (leaders >= 0),
            kept=kept,
        )

    @property
    def stopped(self) -> HostArray:
        """Whether each run ended by its policy's own rule."""
        return self.status == int(Status.STOPPED)

    @property
    def label(self) -> HostArray:
        """The name of the arm that each run chose, or None unless it stopped."""
        names = range(int(self.arm.max()) + 1) if self.labels is None else self.labels
        return np.fromiter((*names, None), object)[np.asarray(self.arm)]

    @property
    def pulls(self) -> HostArray | None:
        """With `keep=("pulls",)`, the pulls of each arm, on a further axis."""
        return self.kept.get("pulls")

    @property
    def last_pulled(self) -> HostArray | None:
        """With `keep=("last_pulled",)`, the round of each arm's last pull, or 0."""
        return self.kept.get("last_pulled")

    def measures(self) -> dict[str, HostArray]:
        """What a summary averages, by the name of its column. A cut-off run's costs are NaN."""
        stopped, costs = self.stopped, {name: getattr(self, name) for name in MEASURES}
        measures = {name: values for name, values in costs.items() if values is not None}
        if not stopped.all():
            measures = {name: np.where(stopped, x, np.nan) for name, x in measures.items()}
        if self.correct_at is not None:
            budgets = (self.settings or {}).get("at", range(self.correct_at.shape[-1]))
            for budget, right in zip(budgets, np.moveaxis(self.correct_at, -1, 0), strict=True):
                measures[f"error_at_{int(budget)}"] = ~right
        for name, value in self.kept.items():
            if getattr(value, "shape", None) == self.status.shape:
                taken = name in (*measures, *(self.inputs or ()), "runs", "error_rate", "cut_off")
                measures[f"kept_{name}" if taken else name] = value
        return measures

    def summary(self) -> "pd.DataFrame":
        """A row an instance; docs/results.md lists the columns."""
        from jaxbai.simulation.summary import table  # pandas is slow to import

        *batch, seeds = np.shape(self.status) or (1,)
        axes, instance = np.ndim(self.status), np.repeat(np.arange(math.prod(batch)), seeds)
        flat = jax.tree.map(
            lambda x: np.asarray(x).reshape(len(instance), *np.shape(x)[axes:]), self
        )
        flat = flat.replace(inputs=self.inputs, settings=self.settings)
        return table(flat.tally(instance), list(flat.measures()), self.inputs or {}, tuple(batch))

    def tally(self, instance: HostArray) -> Tally:
        """What a summary needs of a flat result, given each run's instance."""
        return Tally.of(instance, self.stopped, self.correct, self.measures().values())

    def save(self, path: AnyPath) -> None:
        """Write a NumPy `.npz` file, with the settings, the key and the versions."""
        inputs, (kept, structure) = self.inputs or {}, jax.tree.flatten(self.kept)
        about = {
            "settings": {name: describe(value) for name, value in (self.settings or {}).items()},
            "labels": encode(self.labels),
            "inputs": list(inputs),
            "kept": encode(jax.tree.unflatten(structure, range(len(kept)))),
        }
        arrays = {name: x for name, x in vars(self).items() if name not in about and x is not None}
        arrays |= {f"input_{name}": values for name, values in inputs.items()}
        arrays |= {f"kept_{index}": values for index, values in enumerate(kept)}
        write_archive(path, "result", about, arrays)

    @classmethod
    def load(cls, path: AnyPath) -> "Result":
        """Read a file that `save` wrote, in this release or an earlier one."""
        with reading(path, "result"):
            about, arrays = read_archive(path, "result")
            inputs = {name: arrays.pop(f"input_{name}") for name in about["inputs"]}
            if about["version"] == 1:  # It knew no leader but the arm named.
                arrays["leader"], labels = arrays["arm"], about["labels"] and tuple(about["labels"])
                kept = {"pulls": arrays.pop("pulls")} if "pulls" in arrays else {}
            else:
                labels = decode(about["labels"])
                kept = jax.tree.map(lambda n: arrays.pop(f"kept_{n}"), decode(about["kept"]))
            fields: dict[str, Any] = {"spend": None, "correct_at": None, **arrays}
            return cls(
                **fields, kept=kept, inputs=inputs, labels=labels, settings=about["settings"]
            )

    def __repr__(self) -> str:
        if not isinstance(self.status, np.ndarray):
            return f"Result({', '.join(f'{name}={value}' for name, value in vars(self).items())})"
        endings = (
            f"{status.name.lower()}={count}"
            for status in Status
            if (count := np.count_nonzero(self.status == status))
        )
        wrong = np.count_nonzero(self.stopped & ~self.correct)
        return (
            f"Result(shape={self.status.shape}, {', '.join(endings)}, wrong={wrong}, "
            f"mean cost={self.cost.mean():.6g})"
        )
