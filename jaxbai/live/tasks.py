"""The tasks of a benchmark, and the order in which a race takes them."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from jaxbai.core.checks import require
from jaxbai.numerics.arrays import HostArray

MAX_TASKS = 10_000_000


def checked_tasks(tasks: Any) -> list[Any]:
    unordered = isinstance(tasks, str | bytes | set | frozenset | Mapping)
    if unordered or hasattr(tasks, "columns") or not isinstance(tasks, Iterable | int):
        raise TypeError(
            f"tasks must be a list, such as of ids or row numbers, or a count; got {tasks!r:.80}"
        )
    tasks = range(tasks) if isinstance(tasks, int) else tasks
    listed = [task for task, _ in zip(tasks, range(MAX_TASKS + 1), strict=False)]
    require(len(listed) > 0, "tasks is empty: list at least one, or leave tasks out")
    require(len(listed) <= MAX_TASKS, f"tasks holds over {MAX_TASKS:,}: leave tasks out")
    seen: set[Hashable] = set()
    with suppress(TypeError):  # Tasks such as dictionaries cannot be told apart quickly.
        for task in listed:
            if task in seen:
                raise ValueError(f"the task {task!r:.80} is listed twice: list each task once")
            seen.add(task)
    return listed


def random_order(count: int, key: int, seed: int) -> HostArray:
    """A permutation. Files rely on it, and NumPy's generators may change between releases."""
    bits = hashlib.shake_128(f"{key} {seed}".encode()).digest(8 * count)
    return np.frombuffer(bits, "<u8").argsort(kind="stable")
