"""Policies: immutable pytrees of hyperparameters, with pure functions."""

from jaxbai.policies.base import Clock, Policy, Pull, Report
from jaxbai.policies.elimination import Elimination
from jaxbai.policies.lucb import LUCB
from jaxbai.policies.pswse import PSWSE
from jaxbai.policies.successive import SuccessiveElimination
from jaxbai.policies.wtcs import WTCS

__all__ = [
    "LUCB",
    "PSWSE",
    "WTCS",
    "Clock",
    "Elimination",
    "Policy",
    "Pull",
    "Report",
    "SuccessiveElimination",
]
