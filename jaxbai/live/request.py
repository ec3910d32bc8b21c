"""What `ask` gives."""

from typing import Any, NamedTuple

from jaxbai.live.config import ExperimentConfig
from jaxbai.live.log import Log
from jaxbai.numerics.arrays import HostArray


class _Fields(NamedTuple):
    id: int
    arm: Any
    round: int


class Request(_Fields):
    """Measure this arm on this `task` in this round, and `tell` the answer under this id.

    As a tuple it is (id, arm, round).
    """

    task: Any = None

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, task={self.task!r})"


def requests(config: ExperimentConfig, log: Log, ids: HostArray) -> list[Request]:
    steps = log.pulls["step"][ids]
    arms = [config.arms[arm] for arm in log.pulls["arm"][ids].tolist()]
    rows = zip(ids.tolist(), arms, log.steps["round"][steps].tolist(), strict=True)
    made = [tuple.__new__(Request, row) for row in rows]  # twice as quick as calling the class
    for request, task in zip(made, config.tasks_of(ids, steps), strict=True):
        request.task = task
    return made
