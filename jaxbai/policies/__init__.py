"""Policies: immutable pytrees of hyperparameters, with pure functions."""

from jaxbai.policies.baselines.halving import SequentialHalving
from jaxbai.policies.baselines.kim_nelson import KimNelson
from jaxbai.policies.baselines.lil_ucb import LilUCB
from jaxbai.policies.baselines.thompson import TopTwoThompson
from jaxbai.policies.batched import Batched
from jaxbai.policies.elimination import Elimination
from jaxbai.policies.gaussian.lucb import LUCB
from jaxbai.policies.gaussian.paced import PacedElimination
from jaxbai.policies.gaussian.pswse import PSWSE
from jaxbai.policies.gaussian.successive import SuccessiveElimination
from jaxbai.policies.gaussian.wtcs import WTCS
from jaxbai.policies.race.policy import Race
from jaxbai.policies.ratio.betting import Betting
from jaxbai.policies.ratio.genie import GenieAided
from jaxbai.policies.ratio.seug import SEUG, SEUGV

__all__ = [
    "LUCB",
    "PSWSE",
    "SEUG",
    "SEUGV",
    "WTCS",
    "Batched",
    "Betting",
    "Elimination",
    "GenieAided",
    "KimNelson",
    "LilUCB",
    "PacedElimination",
    "Race",
    "SequentialHalving",
    "SuccessiveElimination",
    "TopTwoThompson",
]
