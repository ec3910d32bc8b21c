"""An experiment as JSON, with a line for each step."""

import json
from pathlib import Path
from typing import Any

from jaxbai.core.checks import require
from jaxbai.live.config import ExperimentConfig
from jaxbai.live.ledger import Ledger
from jaxbai.live.stepper import Step
from jaxbai.numerics.limits import MAX_COUNT
from jaxbai.storage.files import AnyPath, atomic, check_header, header

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def write(path: AnyPath, config: ExperimentConfig, ledger: Ledger) -> None:
    steps: list[dict[str, Any]] = [
        {"round": step.round, "pulls": []}
        for step in (*ledger.applied, *(step for step, _ in ledger.open))
    ]
    for id, entry in enumerate(ledger.entries):
        answer = entry.answer[0] if entry.answer and config.costs is None else entry.answer
        steps[entry.step]["pulls"].append(
            {"id": id, "arm": config.arms[entry.arm], "answer": answer}
        )
    best = None if ledger.best is None else config.arms[ledger.best]
    top = (
        header("experiment") | config.description() | {"best": best, "n_pulls": len(ledger.entries)}
    )
    lines = "".join(f" {_encode(name)}: {_encode(value)},\n" for name, value in top.items())
    rows = ",\n".join(f"  {_encode(step)}" for step in steps)
    with atomic(path) as file:
        file.write(f'{{\n{lines} "steps": [\n{rows}\n ]\n}}\n'.encode())


def read(path: AnyPath) -> dict[str, Any]:
    content = json.loads(Path(path).read_bytes())
    check_header(content, "experiment")
    return content


def ledger_of(content: dict[str, Any], config: ExperimentConfig) -> Ledger:
    """The file's requests and answers, checked as strictly as when they were told."""
    ledger, last_round = Ledger(), 1
    index = {label: arm for arm, label in enumerate(config.arms)}
    for step in content["steps"]:
        round, pulls, first = step["round"], step["pulls"], len(ledger.entries)
        ids = [pull["id"] for pull in pulls]
        if ids != list(range(first, first + len(pulls))):
            raise ValueError(f"pull {first} is missing or out of place")
        if not isinstance(round, int) or not last_round <= round < MAX_COUNT:
            raise ValueError(f"pull {first} has the round {round!r}, after round {last_round}")
        arms = [index.get(pull["arm"], -1) for pull in pulls]
        if -1 in arms or len(set(arms)) < len(arms):
            raise ValueError(f"round {round} pulls an unknown arm, or one arm twice")
        ledger.add([Step(round, arms)])
        ledger.answer(
            {
                pull["id"]: config.checked(pull["answer"])
                for pull in pulls
                if pull["answer"] is not None
            }
        )
        last_round = round
    require(len(ledger.entries) == content["n_pulls"], f"it should hold {content['n_pulls']} pulls")
    return ledger
