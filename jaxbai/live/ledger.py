"""The record of what a live experiment has asked and been told."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from jaxbai.live.stepper import Step


@dataclass
class Entry:
    """One pull. Its id is its position in the ledger."""

    step: int
    round: int
    arm: int
    answer: tuple[float, ...] | None = None


class Ledger:
    """Steps pass from `open` to `applied` in the order asked.

    Attributes:
        waiting: The entries without an answer, by id.
        best: The arm chosen, once there is one.
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.waiting: dict[int, Entry] = {}
        self.applied: list[Step] = []
        self.open: deque[tuple[Step, list[Entry]]] = deque()
        self.best: int | None = None

    def add(self, steps: Sequence[Step]) -> None:
        for step in steps:
            number = len(self.applied) + len(self.open)
            entries = [Entry(number, step.round, arm) for arm in step.arms]
            self.waiting |= enumerate(entries, len(self.entries))
            self.entries += entries
            self.open.append((step, entries))

    def require_waiting(self, id: Any) -> None:
        if id in self.waiting:
            return
        if id in range(len(self.entries)):
            raise ValueError(f"pull {id} has already been answered")
        raise ValueError(f"no pull has the id {id!r:.80}: use the .id of one that ask() returned")

    def answer(self, answers: Mapping[int, tuple[float, ...]]) -> None:
        for id, answer in answers.items():
            self.waiting.pop(id).answer = answer

    def ready(self) -> list[Step]:
        """The open steps, with their answers, up to the first that still lacks one."""
        steps = (
            step._replace(answers=[entry.answer for entry in entries])
            for step, entries in self.open
        )
        return list(takewhile(lambda step: None not in step.answers, steps))

    def mark_applied(self, steps: Sequence[Step], best: int | None) -> None:
        self.applied += steps
        for _ in steps:
            self.open.popleft()
        if not self.open:
            self.best = best
