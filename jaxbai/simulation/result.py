"""The outcome of every run."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbai.core.step import Run, Status
from jaxbai.numerics.arrays import Array, namespace
from jaxbai.numerics.tree import Tree, field
from jaxbai.storage.describing import describe
from jaxbai.storage.files import AnyPath, read_archive, reading, write_archive

if TYPE_CHECKING:
    import pandas as pd


class Result(Tree):
    """One entry a run: NumPy arrays of shape `(*batch, seeds)` from `run`, scalars from `simulate`.

    Attributes:
        arm: The arm named; −1 unless the run stopped.
        correct: Whether it is within epsilon of the best; false unless the run stopped.
        status: Why the run ended, as a `Status`.
        rounds, samples: The last round, and the number of pulls.
        cost: `rounds + sample_cost * samples`; NaN unless the run stopped.
        spend: For a ratio, the sum of the costs observed.
        pulls: With `keep=("pulls",)`, the pulls of each arm, on a further axis.
        inputs: The arguments that vary over the batch, by name.
        labels: The arms' names.
        settings: All the arguments of `run`; after `load`, as plain data.
    """

    arm: Array
    correct: Array
    status: Array
    rounds: Array
    samples: Array
    cost: Array
    spend: Array = None
    pulls: Array = None
    inputs: dict[str, Array] | None = field(default=None, note=True)
    labels: tuple[Any, ...] | None = field(default=None, note=True)
    settings: dict[str, Any] | None = field(default=None, note=True)

    @classmethod
    def of(cls, run: Run, correct: Array, sample_cost: Array) -> "Result":
        """Read off ended runs, given whether the arm that each holds is acceptable."""
        stopped = run.status == int(Status.STOPPED)
        cost = run.clock.round + sample_cost * run.clock.samples
        return cls(
            arm=run.arm,
            correct=correct & stopped,
            status=run.status.astype(np.int8),
            rounds=run.clock.round,
            samples=run.clock.samples,
            cost=namespace(cost).where(stopped, cost, np.nan),
            spend=None if run.spend is None else run.spend.value,
            pulls=run.pulls,
        )

    @property
    def stopped(self) -> Array:
        """Whether each run ended by its policy's own rule."""
        return self.status == int(Status.STOPPED)

    @property
    def label(self) -> Array:
        """The name of the arm that each run chose, or None unless it stopped."""
        names = range(int(self.arm.max()) + 1) if self.labels is None else self.labels
        return np.fromiter((*names, None), object)[np.asarray(self.arm)]

    def save(self, path: AnyPath) -> None:
        """Write a NumPy `.npz` file, with the settings, the key and the versions."""
        inputs = self.inputs or {}
        settings = {name: describe(value) for name, value in (self.settings or {}).items()}
        about = {"settings": settings, "labels": self.labels, "inputs": list(inputs)}
        arrays = {
            name: value
            for name, value in vars(self).items()
            if name not in about and value is not None
        }
        write_archive(
            path, "result", about, arrays | {f"input_{name}": x for name, x in inputs.items()}
        )

    @classmethod
    def load(cls, path: AnyPath) -> "Result":
        with reading(path, "result"):
            about, arrays = read_archive(path, "result")
            inputs = {name: arrays.pop(f"input_{name}") for name in about["inputs"]}
            labels = about["labels"] and tuple(about["labels"])
            return cls(**arrays, inputs=inputs, labels=labels, settings=about["settings"])

    def summary(self) -> "pd.DataFrame":
        """A row an instance; docs/reference.md lists the columns."""
        from jaxbai.simulation.summary import summarize_result  # pandas is slow to import

        return summarize_result(self)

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
