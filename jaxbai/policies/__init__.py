"""Policies: immutable pytrees of hyperparameters, with pure functions."""

from jaxbai.policies.base import Clock, Policy, Pull, Report
from jaxbai.policies.batched import Batched
from jaxbai.policies.betting import Betting
from jaxbai.policies.elimination import Elimination
from jaxbai.policies.genie import GenieAided
from jaxbai.policies.lucb import LUCB
from jaxbai.policies.paced import PacedElimination
from jaxbai.policies.pswse import PSWSE
from jaxbai.policies.seug import SEUG, SEUGV
from jaxbai.policies.successive import SuccessiveElimination
from jaxbai.policies.wtcs import WTCS

__all__ = [
    "LUCB",
    "PSWSE",
    "SEUG",
    "SEUGV",
    "WTCS",
    "Batched",
    "Betting",
    "Clock",
    "Elimination",
    "GenieAided",
    "PacedElimination",
    "Policy",
    "Pull",
    "Report",
    "SuccessiveElimination",
]
