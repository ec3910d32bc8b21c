"""The record of what a live experiment has asked and been told. All else is derived from it."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from jaxbai.live.records import Records
from jaxbai.numerics.arrays import HostArray

PENDING, ANSWERED, CANCELLED = range(3)

# These two types are the database's format.
_PULL = np.dtype(
    [
        ("reward", "<f8"),  # before any clipping; of a batch, the total
        ("cost", "<f8"),
        ("spread", "<f8"),  # a batch's sum of squares about its mean, or NaN if it is unknown
        ("leased_until", "<f8"),  # in seconds since 1970
        ("count", "<i8"),  # 1, or the size of an observed batch
        ("step", "<i4"),
        ("arm", "<i4"),
        ("state", "<i4"),
        ("needed", "<i4"),  # whether the policy still wanted it when its step was applied
    ]
)
# A step's pulls lie from `start` to `stop`, where a replacement comes after later steps' pulls.
_STEP = np.dtype([("round", "<i8"), ("start", "<i8"), ("stop", "<i8")])


class Plan(NamedTuple):
    """Steps to come: the round of each, and the step (from 0) and the arm of each pull."""

    rounds: HostArray
    step: HostArray
    arm: HostArray


class Outcome(NamedTuple):
    """How an experiment ended: with the arm that the policy named, unless that is `withheld`."""

    arm: int
    withheld: str | None = None


class Log:
    """A pull's id is its row. Steps are applied to the policy in the order asked.

    Attributes:
        applied: How many steps have been.
    """

    def __init__(self) -> None:
        self.pulls, self.steps = Records(_PULL), Records(_STEP)
        self.applied = 0
        self.outcome: Outcome | None = None
        self._pending: HostArray = np.zeros(0, int)  # all that are, among the first `_listed`
        self._listed = 0

    def add(self, plan: Plan, **columns: Any) -> None:
        pulls, steps = self.pulls, self.steps
        n_pulls, n_steps = pulls.size + len(plan.arm), steps.size + len(plan.rounds)
        ends = pulls.size + plan.step.searchsorted(np.arange(len(plan.rounds) + 1))
        self._write_new(steps.size + plan.step, plan.arm, **columns)
        steps.write(
            np.arange(steps.size, n_steps), round=plan.rounds, start=ends[:-1], stop=ends[1:]
        )
        pulls.size, steps.size = n_pulls, n_steps  # Ctrl-C cannot come between these.

    def add_late(self, step: HostArray, arm: HostArray) -> None:
        """More pulls for steps that are already planned."""
        ids = self._write_new(step, arm)
        self.steps.write(step, stop=self.pulls.size + len(ids))
        self.pulls.size += len(ids)

    def _write_new(self, step: HostArray, arm: HostArray, **columns: Any) -> HostArray:
        ids = np.arange(self.pulls.size, self.pulls.size + len(arm))
        self.pulls.write(ids, step=step, arm=arm, **{"count": 1, "state": PENDING} | columns)
        return ids

    def ids_of(self, first: int, last: int) -> HostArray:
        """The pulls of the steps from `first` up to but without `last`."""
        if first >= last:
            return np.zeros(0, int)
        start, stop = self.steps["start"][first], self.steps["stop"][first:last].max()
        step = self.pulls["step"][start:stop]
        return start + ((step >= first) & (step < last)).nonzero()[0]

    def used(self, first: int = 0, last: int | None = None, state: int = ANSWERED) -> HostArray:
        """The answers that the policy was given in these steps, or the cancelled ones it missed."""
        ids = self.ids_of(first, self.applied if last is None else last)
        return ids[(self.pulls["needed"][ids] > 0) & (self.pulls["state"][ids] == state)]

    def pending(self) -> HostArray:
        """The unanswered pulls of steps that are yet to be applied."""
        ids, size = self._pending, self.pulls.size
        if self._listed < size:
            ids = np.concatenate([ids, np.arange(self._listed, size)])
        ids = ids[(self.pulls["state"][ids] == PENDING) & (self.pulls["step"][ids] >= self.applied)]
        self._pending, self._listed = ids, size
        return ids

    def checked_ids(self, given: list[Any]) -> HostArray:
        """The ids as an array, if each is that of a different unanswered pull."""
        size = self.pulls.size
        if set(map(type, given)) != {int} or min(given) < 0 or max(given) >= size:
            for id in given:
                if not isinstance(id, numbers.Real) or id < 0 or id % 1 or not id < size:
                    raise ValueError(
                        f"no pull has the id {id!r:.80}: use the .id of one that ask() returned"
                    )
        ids = np.array(given, int)
        if (states := self.pulls["state"][ids]).any():
            first = states.nonzero()[0][0]
            fate = "answered" if states[first] == ANSWERED else "cancelled"
            raise ValueError(f"pull {ids[first]} has already been {fate}")
        if len(set(given)) < len(given):
            raise ValueError(f"pull {np.bincount(ids).argmax()} is answered twice")
        return ids
