"""What `jaxbai run` prints and writes."""

from pathlib import Path

import numpy as np
import pandas as pd

from jaxbai.bandits import Empirical
from jaxbai.cli.text import inert, printable
from jaxbai.core.bandit import Bandit
from jaxbai.simulation.summary import Z95

_ARMS_SHOWN = 10


def arms(bandit: Bandit) -> str:
    """Which arm is best, and for a file, what was read."""
    if not isinstance(bandit, Empirical):
        return f"Best arm, counting from 0: {bandit.best}\n"
    columns = {"arm": list(map(printable, bandit.labels)), "rows": bandit.n_rows}
    columns["mean reward"] = bandit.averages.reward + bandit.offset
    if bandit.costs is not None:
        columns |= {"mean cost": bandit.averages.cost, "reward per cost": bandit.values}
    table = pd.DataFrame(columns).iloc[np.argsort(bandit.gaps, kind="stable")]
    lines = [table.head(_ARMS_SHOWN).to_string(index=False, float_format="{:.5g}".format)]
    if len(table) > _ARMS_SHOWN:
        lines.append(f"… and {len(table) - _ARMS_SHOWN:,} more arms")
    lines.append(f"\nBest in the file: {', '.join(table['arm'][: np.sum(bandit.gaps == 0)]):.300}")
    for name, bounds in (("Rewards", bandit.rewards), ("Costs", bandit.costs)):
        if bounds is not None:
            source = (
                "the data's range; a live experiment needs stated bounds"
                if bounds.from_data
                else "as stated"
            )
            lines.append(f"{name} lie from {bounds.low:.10g} to {bounds.high:.10g} ({source}).")
    return "\n".join(lines) + "\n"


def joined(summaries: dict[str, pd.DataFrame], bandit: Bandit) -> pd.DataFrame:
    best = [bandit.labels[arm] for arm in np.ravel(bandit.best)]
    tables = {name: table.assign(best=best) for name, table in summaries.items()}
    return pd.concat(tables, names=["policy"]).reset_index(0).reset_index(drop=True)


def needs(table: pd.DataFrame, bandit: Bandit, delta: float, cost_column: str | None) -> str:
    """What each policy needs, with 95% intervals."""
    shown = table.loc[:, :"runs"].drop(columns="runs")
    names = {"samples": "pulls", "rounds": "rounds", "cost": "rounds + c·pulls"}
    if "spend" in table:
        names = {"samples": "pulls", "spend": f"total {cost_column or 'cost'}"}
    for measure, name in names.items():
        shown[name] = list(map(_interval, table[measure], table[f"{measure}_se"]))
    if bandit.n_tasks is not None:
        everything = bandit.n_arms * bandit.n_tasks
        shares = table["samples"] / everything
        shown[f"share of all {everything:,} evaluations"] = [f"{share:.1%}" for share in shares]
    shown["wrong"] = [
        f"{row.error_rate:.2g} (<= {row.error_high:.2g})" for row in table.itertuples()
    ]
    shown["cut off"] = [f"{share:.2g}" for share in table["cut_off"]]
    basis = f"means of {table['runs'][0]:,} runs, with 95% intervals"
    return f"To find it with delta = {delta:g} ({basis}):\n{shown.to_string(index=False)}"


def _interval(mean: float, error: float) -> str:
    if np.isnan(mean):
        return "unknown"
    digits = max(1, 3 - int(np.floor(np.log10(abs(mean) or 1))))
    return f"{mean:,.{digits}f}" + ("" if np.isnan(error) else f" ± {Z95 * error:,.{digits}f}")


def write(table: pd.DataFrame, path: Path) -> None:
    table.assign(best=table["best"].map(inert)).to_csv(path, index=False)
