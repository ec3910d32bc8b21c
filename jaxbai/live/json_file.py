"""An experiment as JSON, with a line for each step."""

import hashlib
import json
import math
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jaxbai.core.checks import require
from jaxbai.core.policy import Policy
from jaxbai.live.answers import batch_fault, checked_answers
from jaxbai.live.config import ExperimentConfig, recorded_arguments
from jaxbai.live.log import ANSWERED, CANCELLED, PENDING, Log, Outcome
from jaxbai.numerics.limits import MAX_COUNT
from jaxbai.storage.files import AnyPath, atomic, check_header, header, reading

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def save(path: AnyPath, config: ExperimentConfig, log: Log, known: bytes, overwrite: bool) -> bytes:
    """Write the file and give its digest. One whose digest is `known` holds nothing new."""
    content, target = _text(config, log).encode(), Path(path).resolve()
    with _locked(target.parent):
        if not overwrite and target.is_file():
            old = target.read_bytes()
            if old and _digest(old) != known and (loss := _loss(path, old, config, log)):
                raise FileExistsError(
                    f"saving would lose what {path} holds: {loss}. Go on from it with "
                    "Experiment.load, save under another name, or pass overwrite=True. Processes "
                    "can share an experiment through Experiment.open"
                )
        with atomic(path) as file:
            file.write(content)
    return _digest(content)


def load(path: AnyPath, policy: Policy | None) -> tuple[ExperimentConfig, Log, bytes]:
    """The settings, the log and the file's digest."""
    content = Path(path).read_bytes()
    with reading(path, "experiment"):
        parsed = _parse(content)
        config = ExperimentConfig(**recorded_arguments(parsed, policy))
        return config, _log_of(parsed, config), _digest(content)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One save at a time in this folder. The file cannot hold the lock, since it is replaced."""
    if not folder.is_dir():
        raise FileNotFoundError(f"cannot save: there is no folder {folder}")
    if sys.platform == "win32":  # It cannot lock a folder.
        with closing(sqlite3.connect(folder / ".jaxbai-lock", timeout=600)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            yield
    else:
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _loss(path: AnyPath, content: bytes, config: ExperimentConfig, log: Log) -> str:
    """What a file holds that this experiment lacks, or ""."""
    try:
        with reading(path, "experiment"):
            parsed = _parse(content)
            if differences := config.differences(parsed):
                return f"it is another experiment ({differences})"
            saved = _log_of(parsed, config).pulls
    except ValueError:
        return "it is no experiment that this version can read"
    lacking = saved["state"] == ANSWERED
    shared = min(saved.size, log.pulls.size)
    same = [
        saved[name][:shared] == log.pulls[name][:shared]
        for name in ("state", "step", "arm", "count", "reward", "cost")
    ]
    lacking[:shared] &= ~np.all(same, axis=0)
    if not lacking.any():
        return ""
    return f"this experiment lacks {lacking.sum():,} of its answers, from pull {lacking.argmax()}"


def _text(config: ExperimentConfig, log: Log) -> str:
    names = list(map(_encode, config.arms))
    steps: list[list[str]] = [[] for _ in range(log.steps.size)]
    columns = ("step", "arm", "state", "needed", "count", "reward", "cost", "spread")
    rows = zip(*(log.pulls[name].tolist() for name in columns), strict=True)
    for id, (step, arm, state, needed, count, reward, cost, spread) in enumerate(rows):
        if state != ANSWERED:
            answer = "null" if state == PENDING else 'null, "cancelled": true'
        else:
            answer = repr(reward) if config.costs is None else f"[{reward!r}, {cost!r}]"
            if count > 1:
                known = "null" if math.isnan(spread) else spread
                answer += f', "count": {count}, "spread": {known}'
        if step < log.applied and not needed:
            answer += ', "unused": true'
        steps[step].append(f'{{"id": {id}, "arm": {names[arm]}, "answer": {answer}}}')
    arm, withheld = log.outcome or (None, None)
    top = header("experiment") | config.description
    top |= {"best": None if arm is None else config.arms[arm], "withheld": withheld}
    top |= {"n_pulls": log.pulls.size, "applied": log.applied}
    lines = "".join(f" {_encode(name)}: {_encode(value)},\n" for name, value in top.items())
    body = ",\n".join(
        f'  {{"round": {round}, "pulls": [{", ".join(pulls)}]}}'
        for round, pulls in zip(log.steps["round"].tolist(), steps, strict=True)
    )
    return f'{{\n{lines} "steps": [\n{body}\n ]\n}}\n'


def _parse(content: bytes) -> dict[str, Any]:
    if content.startswith(b"SQLite format"):
        raise ValueError("it is a database, for Experiment.open")
    parsed = json.loads(content)
    check_header(parsed, "experiment")
    if parsed["version"] == 1:
        parsed |= {"minimize": False, "tasks": None, "withheld": None, "applied": None}
    return parsed


def _log_of(content: dict[str, Any], config: ExperimentConfig) -> Log:
    """The file's requests and answers, checked as strictly as when they were told."""
    log, steps, size = Log(), content["steps"], content["n_pulls"]
    rounds = [step["round"] for step in steps]
    for before, round in zip([1, *rounds], rounds, strict=False):
        if not isinstance(round, int) or not before <= round < MAX_COUNT:
            raise ValueError(f"a step has the round {round!r:.80}, after round {before}")
    pulls = [pull for step in steps for pull in step["pulls"]]
    require(len(pulls) == size, f"it should hold {size} pulls")
    if missing := set(range(size)).difference(pull["id"] for pull in pulls):
        raise ValueError(f"pull {min(missing)} is missing or out of place")
    ids = np.array([pull["id"] for pull in pulls], int)
    step = np.arange(len(steps)).repeat([len(each["pulls"]) for each in steps])
    index = {label: arm for arm, label in enumerate(config.arms)}
    arm = np.array([index.get(pull["arm"], -1) for pull in pulls], int)
    state = np.array([_state(pull) for pull in pulls], int)
    cells = (step * len(index) + arm)[state != CANCELLED]
    if (arm < 0).any() or (not config.by_totals and len(np.unique(cells)) < len(cells)):
        raise ValueError("a step pulls an unknown arm, or one arm twice")
    log.pulls.write(ids, step=step, arm=arm, state=state, count=1)
    _read_answers(config, log, [pull for pull in pulls if pull["answer"] is not None])

    start, stop = np.full(len(steps), size), np.zeros(len(steps), int)
    np.minimum.at(start, step, ids)
    np.maximum.at(stop, step, ids + 1)
    start = np.minimum.accumulate(start[::-1])[::-1]
    log.steps.write(np.arange(len(steps)), round=rounds, start=start, stop=np.maximum(stop, start))
    log.pulls.size, log.steps.size = size, len(steps)

    most = len(steps) if config.paired else int(step[state == PENDING].min(initial=len(steps)))
    log.applied = most if content["applied"] is None else content["applied"]
    require(log.applied in range(most + 1), "it has applied steps that lack their answers")
    unused = np.array(["unused" in pull for pull in pulls], bool)
    log.pulls.write(ids[(state != PENDING) & (step < log.applied) & ~unused], needed=True)
    if content["best"] is not None:  # What was decided stands, whatever the rule has become.
        log.outcome = Outcome(index[content["best"]], content["withheld"])
    return log


def _state(pull: dict[str, Any]) -> int:
    if pull["answer"] is not None:
        return ANSWERED
    return CANCELLED if "cancelled" in pull else PENDING


def _read_answers(config: ExperimentConfig, log: Log, pulls: list[dict[str, Any]]) -> None:
    single = [pull for pull in pulls if "count" not in pull]
    ids = np.array([pull["id"] for pull in single], int)
    log.pulls.write(ids, **checked_answers(config, ids, [pull["answer"] for pull in single]))
    if batches := [pull for pull in pulls if "count" in pull]:
        require(config.by_totals, "it holds totals, which its policy does not take")
        ids, count, total, spread = (
            np.array([pull[name] for pull in batches], float)
            for name in ("id", "count", "answer", "spread")
        )
        if fault := batch_fault(config.rewards, count, total, spread):
            raise ValueError(f"pull {ids[fault[0]]:.0f}: {fault[1]}")
        log.pulls.write(ids.astype(int), count=count, reward=total, spread=spread)
