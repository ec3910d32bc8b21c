"""An experiment that hands its pulls to callers in such a way that their timing cannot matter."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from jaxbai.live.answers import checked_answers
from jaxbai.live.driver import Driver
from jaxbai.live.experiment import Experiment
from jaxbai.live.log import ANSWERED, PENDING
from jaxbai.live.request import Request, requests
from jaxbai.numerics.arrays import HostArray

_PULLS_AHEAD = 8  # for each worker, where the plan must not run ahead freely
_PULLS_AT_ONCE = 64  # where it may, since planning them takes no longer than planning one


class Selection(Experiment):
    """A race uses only the answers that it would have asked for, so it plans as far as it likes.

    Any other policy uses all that was planned, and a budget must cover it. Those cases plan at
    fixed points of the log instead, a fixed distance ahead.
    """

    arms_left: int | None = None  # in a race

    def start(self, workers: int, budget: int | None) -> int:
        """Get ready to `exchange`, and give the number of answers that are already in."""
        paced = workers > 1 and (budget is not None or not self._config.paired)
        self._ahead = _PULLS_AHEAD * workers if paced else 0
        self._budget, self._plans = np.inf if budget is None else budget, True
        with self._session() as driver:
            self._answers = int((driver.log.pulls["state"] == ANSWERED).sum())
        return self._answers

    def checked(self, request: Request, answer: Any) -> dict[str, HostArray]:
        try:
            return checked_answers(self._config, [request.id], [answer])
        except (TypeError, ValueError) as error:
            call = f"evaluate({request.arm!r:.80}, {request.task!r:.80})"
            raise type(error)(f"{call}: {str(error).partition(': ')[2]}") from None

    def exchange(
        self, answers: Mapping[int, dict[str, HostArray]], running: Collection[int] | None
    ) -> Request | None:
        """Record answers, and give a pull that is not `running`; or none, if that is None."""
        with self._session(write=True) as driver:
            pulls = driver.log.pulls
            for id, columns in answers.items():
                if pulls["state"][id] == PENDING:  # Another process may share the file.
                    pulls.write(np.array([id]), **columns, state=ANSWERED)
                    self._answers += 1
            if self._ahead:
                self._advance_in_pace(driver)
            else:
                driver.advance()
            if self._config.paired:
                self.arms_left = int(np.count_nonzero(driver.stepper.wanted))
            if running is None or self._answers + len(running) >= self._budget:
                return None
            taken = np.fromiter(running, int)

            def is_free(ids: HostArray) -> HostArray:
                return (ids[:, None] != taken).all(axis=1)

            ids = driver.awaited()[: len(taken) + 1]
            ids = ids[is_free(ids)][:1]
            if not (len(ids) or self._ahead or driver.log.outcome):
                if self._config.paired:
                    driver.plan_pulls(_PULLS_AT_ONCE)
                ids = driver.offer(1, is_free)
            return requests(self._config, driver.log, ids)[0] if len(ids) else None

    def _advance_in_pace(self, driver: Driver) -> None:
        """Apply only steps that have enough pulls planned behind them; then plan more."""
        log = driver.log
        while log.outcome is None:
            until = log.steps.size
            if self._plans:
                last_start = log.pulls.size - self._ahead
                starts = log.steps["start"][log.applied + 1 :]
                until = log.applied + int((starts <= last_start).sum())
            driver.advance(until)
            if log.applied < until or log.outcome is not None:
                return
            stepper = driver.stepper
            size = max(int(stepper.wanted.sum()), 1)
            largest = size if self._config.paired else stepper.width
            affordable = min(self._budget - log.pulls.size, self._ahead * largest) // largest
            self._plans = driver.plan(min(-(-self._ahead // (2 * size)), int(affordable)))
            if not self._plans and log.applied == log.steps.size:
                return
