"""From the log and the policy's state to estimates and a `Conclusion`, in the user's units."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbai.core.pull import Totals
from jaxbai.live import gaussian
from jaxbai.live.answers import Answers, cell_totals, clipped
from jaxbai.live.conclusion import Conclusion, ranked
from jaxbai.live.driver import Driver
from jaxbai.live.log import CANCELLED
from jaxbai.numerics.arrays import HostArray
from jaxbai.policies.race.intervals import against_leader

if TYPE_CHECKING:
    import pandas as pd

_MOMENTS, _ARMS_FOLLOWED = 200, 10  # in a conclusion's history


def beliefs(driver: Driver) -> dict[str, Any]:
    """The parts of the policy's `Report` that it has, its "leader", and any "plausible" arms."""
    if not driver.log.applied:
        return {}
    stepper = driver.stepper
    said = {name: np.asarray(value) for name, value in stepper.snapshot.beliefs.items()}
    swapped = {"lower": "upper", "upper": "lower"} if driver.config.minimize else {}
    levels = {
        swapped.get(name, name): stepper.units.for_user(said.pop(name).astype(float))
        for name in ("estimate", "lower", "upper")
        if name in said
    }
    # A race sees only differences, so it cannot know the levels.
    return said if driver.config.paired else said | levels


def estimates(driver: Driver) -> "pd.DataFrame":
    import pandas as pd  # slow to import

    config, said, ids = driver.config, beliefs(driver), driver.log.used()
    rows = Answers.of(config, driver.log, ids)
    n_arms, size = len(config.arms), rows.count
    if config.costs is not None:
        size = clipped(config.costs, driver.log.pulls["cost"][ids])
    [means] = _running_ratios(0 * ids, rows.arm, rows.count * rows.mean, size, 1, n_arms)
    columns = {"pulls": np.bincount(rows.arm, rows.count, n_arms).astype(int), "estimate": means}
    columns |= {name: said[name] for name in ("estimate", "lower", "upper") if name in said}
    return pd.DataFrame(columns, pd.Index(config.arms, name="arm"))


def conclude(driver: Driver) -> Conclusion:
    config, log, said = driver.config, driver.log, beliefs(driver)
    known, arms, ids = estimates(driver), np.arange(len(config.arms)), log.used()
    withheld = log.outcome.withheld if log.outcome else gaussian.excess_noise(config, log)
    leader = log.outcome.arm if log.outcome else int(said.get("leader", -1))
    estimate, unknown = known["estimate"].to_numpy(), np.full(len(arms), np.nan)
    difference = estimate - estimate[leader] if leader >= 0 else unknown
    lower, upper, epsilon = unknown, unknown, np.inf
    plausible = said.get("plausible", arms >= 0)
    if leader >= 0 and config.paired:
        difference, lower, upper, shortfall = _against_leader(driver, leader, ids)
        if config.by_totals:  # Its tests of pairs can settle an arm that is still being pulled.
            plausible = plausible & (shortfall >= 0)
        epsilon = shortfall[plausible].max(initial=0)
    elif leader >= 0 and "lower" in said:
        plausible = ~np.isnan(said["lower"]) | (known["pulls"].to_numpy() == 0) | (arms == leader)
    if log.outcome is not None:
        epsilon = min(epsilon, float(config.problem.epsilon))
        if not epsilon:  # Only a benchmark can end in a tie.
            tied = np.isclose(difference, 0, atol=1e-12 * np.nanmax(abs(estimate), initial=0))
            plausible = (arms == leader) | (plausible & tied & (config.tasks is not None))
    if withheld:
        lower, upper, epsilon, plausible = unknown, unknown, np.inf, arms >= 0

    table = known[["pulls", "estimate"]].assign(
        difference=difference, lower=lower, upper=upper, plausible=plausible
    )
    name = config.arms[leader] if leader >= 0 else None
    order = ranked(table, name, config.minimize)
    return Conclusion(
        best=name if log.outcome and not withheld else None,
        leader=name,
        plausible=[config.arms[arm] for arm in order if plausible[arm]],
        epsilon=float(epsilon),
        samples=int(table["pulls"].sum()),
        table=table,
        history=_history(driver, ids, order[:_ARMS_FOLLOWED]),
        delta=float(config.problem.delta),
        minimize=config.minimize,
        withheld=withheld,
    )


def _against_leader(
    driver: Driver, leader: int, ids: HostArray
) -> tuple[HostArray, HostArray, HostArray, HostArray]:
    """The differences with their intervals, and how far the leader may be short of each arm."""
    config, log, stepper = driver.config, driver.log, driver.stepper
    rows, variance = cell_totals(config, log, ids)
    step, arm = rows.step, rows.arm
    columns = [rows.count, config.sign * (rows.mean - stepper.units.offset), variance]
    if config.tasks is not None:  # A task that lacks an answer is a tie among all its arms.
        missed = log.used(state=CANCELLED)
        step = np.append(step, log.pulls["step"][missed])
        arm = np.append(arm, log.pulls["arm"][missed])
        columns = [np.pad(column, (0, len(missed))) for column in columns]
        columns[0][len(ids) :] = 1
        columns[1][np.isin(step, step[len(ids) :])] = 0
    found = against_leader(stepper.problem, leader, step, arm, Totals._make(columns))
    lower, upper = (config.sign * end + 0.0 for end in (found.lower, found.upper)[:: config.sign])
    return config.sign * found.estimate + 0.0, lower, upper, found.shortfall


def _running_ratios(
    moment: HostArray, column: HostArray, above: HostArray, below: HostArray, *shape: int
) -> HostArray:
    def running(terms: HostArray) -> HostArray:
        cells = np.bincount(moment * shape[1] + column, terms, shape[0] * shape[1])
        return cells.reshape(shape).cumsum(axis=0)

    with np.errstate(invalid="ignore", divide="ignore"):
        return running(above) / running(below)


def _history(driver: Driver, ids: HostArray, arms: list[int]) -> "pd.DataFrame":
    """The differences of these arms from the first of them, up to each one's last pull."""
    import pandas as pd

    config, log = driver.config, driver.log
    rows, count = cell_totals(config, log, ids)[0], min(log.applied, _MOMENTS)
    moment = rows.step.astype(int) * count // max(log.applied, 1)
    pulls = np.bincount(moment, rows.count, count).cumsum().astype(int)
    column = np.full(len(config.arms), -1)
    column[arms] = range(len(arms))
    column = column[rows.arm]
    above, below = rows.mean, np.ones(len(moment))
    if config.paired:  # Only the steps that an arm shares with the leader compare them.
        lead, size = np.zeros((2, log.applied))
        leads = column == 0
        lead[rows.step[leads]], size[rows.step[leads]] = rows.mean[leads], rows.count[leads]
        below = np.minimum(rows.count, size[rows.step])
        above = below * (rows.mean - lead[rows.step])
    elif config.costs is not None:
        below = clipped(config.costs, log.pulls["cost"][ids])
    followed = column >= 0
    moment, column = moment[followed], column[followed]
    means = _running_ratios(moment, column, above[followed], below[followed], count, len(arms))
    last = np.full(len(arms), -1)
    np.maximum.at(last, column, moment)
    with np.errstate(invalid="ignore"):
        differences = np.where(np.arange(count)[:, None] <= last, means - means[:, :1], np.nan)
    names = pd.Index(config.arms, name="arm")[arms]
    return pd.DataFrame(differences, pd.Index(pulls, name="pulls"), names)
