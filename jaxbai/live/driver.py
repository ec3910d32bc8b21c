"""Takes a policy through a log: it applies the steps that are answered, and plans more."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxbai.live import gaussian
from jaxbai.live.config import ExperimentConfig
from jaxbai.live.log import ANSWERED, CANCELLED, PENDING, Log, Outcome, Plan
from jaxbai.live.stepper import Snapshot, Stepper
from jaxbai.numerics.arrays import HostArray

MAX_BATCH = 1_000_000  # pulls asked for at once
MAX_IDLE = 10_000  # steps in a row that pull nothing


class Driver:
    """Whenever it is interrupted, the next call takes up the work from the log."""

    def __init__(self, config: ExperimentConfig, log: Log, cached: Snapshot | None = None) -> None:
        self.config, self.log = config, log
        self._stepper = None if cached is None else Stepper(config, cached)
        self._ahead: tuple[Stepper, int, list[Any]] | None = None  # after so many steps expected
        self._recentres = config.rewards.gaussian and config.costs is None and not config.paired
        self._heard: tuple[int, HostArray] = 0, np.zeros(len(config.arms), bool)

    @property
    def stepper(self) -> Stepper:
        """The policy after the applied steps, which another process may have applied."""
        log = self.log
        if self._stepper is None:
            noise = self.config.rewards
            shifts = noise.bounded and self.config.costs is None
            worst = noise.high if self.config.minimize else noise.low
            self._stepper = Stepper(self.config, float(worst) if shifts else 0.0)
        while (first := self._stepper.steps) < log.applied:
            last = min(first + self._stepper.capacity, log.applied)
            self._stepper = self._apply(self._stepper, log.used(first, last), last, True)
        return self._stepper

    def needed(self, ids: HostArray) -> HostArray:
        """These pulls, without those that were planned for arms which a race has since dropped."""
        if not self.config.paired:
            return ids
        return ids[self.stepper.wanted[self.log.pulls["arm"][ids]] > 0]

    def awaited(self) -> HostArray:
        """The pulls that await an answer."""
        return self.needed(self.log.pending()) if self.log.outcome is None else np.zeros(0, int)

    def held_behind(self, ids: HostArray) -> HostArray:
        """For each of these pulls, the answers in its step and in later ones."""
        log, pulls = self.log, self.log.pulls
        held = self.needed(log.ids_of(log.applied, log.steps.size))
        held = held[pulls["state"][held] == ANSWERED]
        open_steps = log.steps.size - log.applied
        answers = np.bincount(pulls["step"][held] - log.applied, pulls["count"][held], open_steps)
        return answers[::-1].cumsum()[::-1].astype(int)[pulls["step"][ids] - log.applied]

    def offer(
        self, count: int | None = None, is_free: Callable[[HostArray], HostArray] | None = None
    ) -> HostArray:
        """Up to `count` free pulls, planned ahead if need be; or else all that are awaited."""
        while True:
            if not len(ids := self.awaited()):
                self.advance()  # A step may pull nothing.
                if self.log.outcome is not None:
                    return ids
            free = ids if is_free is None else ids[is_free(ids)]
            if len(free) >= (1 if count is None else count):
                return free[:count]
            if count is None or not len(ids):
                planned = self.plan(int(self.config.policy.steps_at_once))
            else:
                planned = self.plan_pulls(count - len(free))
            if not planned:
                return free

    def next_batch(self) -> HostArray:
        """The pulls of each arm that `offer` would give."""
        log, n_arms = self.log, len(self.config.arms)
        if log.outcome is not None:
            return np.bincount([log.outcome.arm], None, n_arms) * (not log.outcome.withheld)
        if self.config.paired:
            return (self.stepper.wanted > 0).astype(int)
        if len(ids := self.awaited()):
            return np.bincount(log.pulls["arm"][ids], None, n_arms)
        plan = self._next_steps(int(self.config.policy.steps_at_once))
        self._ahead = None
        return np.bincount(plan.arm, None, n_arms)

    def add_answered(self, step: HostArray, arm: HostArray, **columns: HostArray) -> None:
        """Add steps, numbered from 0, that the user has chosen and measured."""
        rounds = self.log.steps["round"][-1:].sum() + 1 + np.arange(step[-1] + 1)
        self.log.add(Plan(rounds, step, arm), **columns, state=ANSWERED)

    def advance(self, until: int | None = None) -> None:
        """Feed the policy each step, before `until`, whose answers and all earlier ones are in."""
        log, pulls = self.log, self.log.pulls
        while log.outcome is None:
            stepper, first = self.stepper, log.applied
            if first and stepper.named is not None:
                log.outcome = Outcome(stepper.named, gaussian.excess_noise(self.config, log))
                return
            last = min(first + stepper.capacity, log.steps.size if until is None else until)
            if first >= last:
                return
            # Most tells leave the first step open, and must not pay for those behind it.
            for end in sorted({first + 1, min(first + 2, last), last}):
                ids = self.needed(log.ids_of(first, end))
                states, steps = pulls["state"][ids], pulls["step"][ids]
                if len(open_steps := steps[states == PENDING]):
                    last = int(open_steps.min())
                    break
            if first == last:
                return
            stepper = self._apply(stepper, ids[(states == ANSWERED) & (steps < last)], last, False)
            pulls.write(ids[steps < stepper.steps], needed=True)
            self._stepper, log.applied = stepper, stepper.steps

    def _apply(self, stepper: Stepper, ids: HostArray, last: int, regardless: bool) -> Stepper:
        if self._recentres:
            steps, first = self.log.pulls["step"][ids], stepper.steps
            due = self._due_for_centring(first, last, ids)
            if due[0]:
                stepper = self._centred(stepper, ids[steps == first])
            if due[1:].any():
                last = first + 1 + int(due[1:].argmax())
                ids = ids[steps < last]
        return stepper.after(self.log, ids, last, regardless)

    def _due_for_centring(self, first: int, last: int, ids: HostArray) -> HostArray:
        """The steps at which the steps or the rounds have doubled, or an arm is first heard."""
        pulls, number = self.log.pulls, np.arange(first, last)
        rounds = self.log.steps["round"]
        due = number & (number + 1) == 0
        due |= np.frexp(rounds[first:last])[1] > np.frexp(rounds[(number - 1).clip(0)])[1]
        since, heard = self._heard
        if not heard.all():
            heard[pulls["arm"][self.log.used(since, first)]] = True
            self._heard = first, heard
            due[pulls["step"][ids][~heard[pulls["arm"][ids]]] - first] = True
        return due

    def _centred(self, stepper: Stepper, coming: HostArray) -> Stepper:
        """The same state, worked out again about a new offset if the coming answers need one."""
        log, old = self.log, stepper.snapshot.offset
        known = np.concatenate([log.used(0, stepper.steps), coming])
        if not len(known) or (offset := gaussian.offset_after(self.config, log, known, old)) == old:
            return stepper
        again = Stepper(self.config, offset)
        while again.steps < stepper.steps:
            last = min(again.steps + again.capacity, stepper.steps)
            again = again.after(log, log.used(again.steps, last), last, True)
        return again

    def cancel(self, ids: HostArray) -> None:
        """A race goes on without these pulls. Any other policy gets fresh ones in their place."""
        pulls = self.log.pulls
        if not self.config.paired and self.log.outcome is None:
            self.log.add_late(pulls["step"][ids], pulls["arm"][ids])
        pulls.write(ids, state=CANCELLED)

    def plan(self, count: int) -> bool:
        """Add up to this many steps. False if none can follow until more answers are in."""
        size = self.log.steps.size
        if self.config.tasks is not None:
            count = min(count, len(self.config.tasks) - size)
        most = self.log.pulls.size + MAX_BATCH
        while (left := size + count - self.log.steps.size) > 0 and self.log.pulls.size < most:
            plan = self._next_steps(left)
            if not len(plan.arm) and self.log.applied < size:
                self._ahead = None
                break
            self.log.add(plan)
        idle = self.log.steps["start"][-MAX_IDLE:]
        if len(idle) == MAX_IDLE and idle[0] == self.log.pulls.size:
            raise RuntimeError(
                f"{type(self.config.policy).__name__} has neither pulled nor stopped in "
                f"{MAX_IDLE:,} steps; to wait, a policy gives a later round"
            )
        return self.log.steps.size > size

    def plan_pulls(self, count: int) -> bool:
        """Add about as many steps as hold this many pulls."""
        return self.plan(-(-count // max(int(self.stepper.wanted.sum()), 1)))

    def _next_steps(self, count: int) -> Plan:
        """From one to `count` steps to follow those of the log."""
        stepper, log = self.stepper, self.log
        if self.config.paired:
            require_batch(size := int(stepper.wanted.sum()))
            round, _, arm = stepper.next_step()
            number = np.arange(min(count, MAX_BATCH // max(size, 1)))
            first = max(int(round[0]), int(log.steps["round"][-1:].sum()) + 1)
            return Plan(first + number, number.repeat(len(arm)), np.tile(arm, len(number)))
        if count == 1 and log.applied == log.steps.size:
            return stepper.next_step()
        source, seen, leaves = self._ahead or (None, 0, [])
        if source is not stepper or seen > log.steps.size:
            seen, leaves = log.applied, stepper.snapshot.leaves
        leaves, plan = stepper.choose(stepper.expecting(log, leaves, seen, log.steps.size), count)
        self._ahead = stepper, log.steps.size + len(plan.rounds), leaves
        return plan


def require_batch(pulls: int) -> None:
    if pulls > MAX_BATCH:
        raise ValueError(
            f"a live batch holds at most {MAX_BATCH:,} pulls; got {pulls:,}. Use smaller batches, "
            "or give totals with jb.Race(batch=n) and observe"
        )
