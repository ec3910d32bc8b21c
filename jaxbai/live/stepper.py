"""A policy's state, fed with recorded answers instead of simulated ones."""

from copy import copy
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbai.core.fields import to_device_types
from jaxbai.core.status import Fault, Status
from jaxbai.core.units import Units
from jaxbai.live import compiled
from jaxbai.live.answers import Answers, cell_totals, clipped
from jaxbai.live.compiled import ALL_ARMS, ENTRIES_A_CALL, NAMED, STATUS, STEP, TAKEN, Rules
from jaxbai.live.config import ExperimentConfig
from jaxbai.live.log import CANCELLED, Log, Plan
from jaxbai.numerics.arrays import HostArray
from jaxbai.numerics.limits import MAX_COUNT


class Snapshot(NamedTuple):
    """A policy after some steps. It holds arrays alone, so a file can cache it."""

    steps: int
    offset: float
    leaves: list[Any]
    proposal: HostArray
    beliefs: dict[str, Any]


class Stepper:
    """Immutable, so that whatever fails leaves the experiment as it was.

    Attributes:
        problem: In the policy's units, and in float64.
        width: The entries in each of the policy's pulls.
        capacity: The most steps that one call takes.
    """

    def __init__(self, config: ExperimentConfig, start: float | Snapshot) -> None:
        """From a snapshot, or before any pull with this offset taken off the rewards."""
        self.config = config
        self.units = Units(start.offset if isinstance(start, Snapshot) else start, config.sign)
        self.problem = config.problem.replace(rewards=self.units.noise_for_policy(config.rewards))
        settings = to_device_types((config.policy.prepare(self.problem), self.problem))
        self._rules: Rules = jax.device_put(
            Rules(*settings, config.key_words, np.uint32(config.seed))  # type: ignore[arg-type]
        )
        self._n_values = len(config.noises) + config.by_totals
        self._float = jax.dtypes.canonicalize_dtype(float)
        if isinstance(start, Snapshot):
            self.snapshot = start
        else:
            leaves, row = compiled.begin(self._rules)
            steps = _no_steps(len(row) // 2)
            self.snapshot = self._learn(0, leaves, steps, self._no_values(steps))
        self.width = (len(self.snapshot.proposal) - STEP) // 2
        self.capacity = _capacity(self.width)
        self._sparse = bool(self.snapshot.proposal[-1] != ALL_ARMS)

    @property
    def steps(self) -> int:
        return self.snapshot.steps

    @property
    def named(self) -> int | None:
        """The arm that the policy stops on, if it does."""
        proposal = self.snapshot.proposal
        return int(proposal[NAMED]) if proposal[STATUS] == Status.STOPPED else None

    @property
    def wanted(self) -> HostArray:
        """The pulls of each entry in the policy's next step."""
        return self.snapshot.proposal[STEP + 1 : STEP + 1 + self.width]

    def after(self, log: Log, ids: HostArray, last: int, regardless: bool) -> "Stepper":
        """The state after the steps before `last`, or some of them, which these pulls answer."""
        config = self.config
        rows, variance = cell_totals(config, log, ids)
        steps, at = self._pack(log, self.steps, last, rows)
        steps[-1, 1] = regardless
        offset: Any = self.units.offset
        if config.paired and config.rewards.gaussian:  # What a step shares may be vast.
            best = np.full(len(steps), -np.inf)
            np.maximum.at(best, at[0], config.sign * rows.mean)
            offset = config.sign * best[at[0]]
        columns = [config.sign * (rows.mean - offset)]
        if config.costs is not None:
            columns.append(clipped(config.costs, log.pulls["cost"][ids]))
        if config.by_totals:
            columns.append(variance)
        values = self._no_values(steps)
        for index, column in enumerate(columns):
            values[(*at, index)] = column
        stepper = copy(self)
        stepper.snapshot = self._learn(self.steps, self.snapshot.leaves, steps, values)
        return stepper

    def _learn(self, done: int, leaves: list[Any], steps: HostArray, values: HostArray) -> Snapshot:
        leaves, proposal, beliefs = compiled.learn(self._rules, leaves, steps, values)
        proposal = np.asarray(proposal)
        offset = float(self.units.offset)
        return Snapshot(done + int(proposal[TAKEN]), offset, leaves, proposal, beliefs)

    def _no_values(self, steps: HostArray) -> HostArray:
        return np.zeros((len(steps), steps.shape[1] // 2, self._n_values), self._float)

    def _pack(
        self, log: Log, first: int, last: int, rows: Answers
    ) -> tuple[HostArray, tuple[HostArray, HostArray]]:
        """Steps as `compiled` takes them, and the step and entry of each row."""
        width, step, entry = self.width, rows.step - first, rows.arm
        if self._sparse:
            order = step.argsort(kind="stable")
            place = np.empty(len(step), int)
            place[order] = np.arange(len(step)) - step[order].searchsorted(step[order])
            if place.max(initial=0) < width:
                entry = place
            else:  # The file was written under another sampling rule.
                width = len(self.config.arms)
        steps = _no_steps(width, self.capacity)
        steps[-1, 0] = last - first
        steps[: last - first, 0] = log.steps["round"][first:last]
        steps[step, 1 + entry], steps[step, 1 + width + entry] = rows.count, rows.arm
        return steps, (step, entry)

    def next_step(self) -> Plan:
        proposal = self.snapshot.proposal
        self._require_running(int(proposal[STATUS]))
        return self._plan(proposal[None, STEP:])

    def expecting(self, log: Log, leaves: list[Any], first: int, last: int) -> list[Any]:
        """The state to choose from while these steps are unanswered."""
        for start in range(first, last, self.capacity):
            stop = min(start + self.capacity, last)
            ids = log.ids_of(start, stop)
            ids = ids[log.pulls["state"][ids] != CANCELLED]
            steps, _ = self._pack(log, start, stop, Answers.of(self.config, log, ids))
            leaves = compiled.look_ahead(self._rules, leaves, steps, steps.shape[1] // 2)[0]
        return leaves

    def choose(self, leaves: list[Any], count: int) -> tuple[list[Any], Plan]:
        """Up to `count` more steps, chosen without their answers, and the state after them."""
        self._require_running(int(self.snapshot.proposal[STATUS]))
        steps, count = _no_steps(self.width), min(count, self.capacity)
        steps[-1, 1] = count
        leaves, rows, statuses = compiled.look_ahead(self._rules, leaves, steps, self.width)
        statuses = np.asarray(statuses)[:count]
        self._require_running(int(statuses[(statuses >= 0).argmax()]))
        return leaves, self._plan(np.asarray(rows)[:count])

    def _plan(self, steps: HostArray) -> Plan:
        counts = steps[:, 1 : 1 + self.width]
        step, entry = counts.nonzero()
        arm = steps[step, 1 + self.width + entry] if self._sparse else entry
        if self.config.by_totals:  # The arms take turns, in case the level drifts within a batch.
            times = counts[step, entry]
            turn = np.concatenate([np.arange(count) for count in times])
            order = np.lexsort((turn, step.repeat(times)))
            step, arm = step.repeat(times)[order], arm.repeat(times)[order]
        return Plan(steps[:, 0], step, arm)

    def _require_running(self, status: int) -> None:
        if status == Status.ROUND_LIMIT:
            raise OverflowError(f"the policy asks for a round past {MAX_COUNT - 1:,}")
        if status > Status.INVALID:
            raise ValueError(Fault(status).describe(self.config.policy))


def _capacity(width: int) -> int:
    return max(ENTRIES_A_CALL // width, 1)


def _no_steps(width: int, capacity: int | None = None) -> HostArray:
    return np.zeros(((capacity or _capacity(width)) + 1, 1 + 2 * width), np.int32)
