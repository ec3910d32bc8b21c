"""Fixed-confidence best-arm identification on JAX."""

from importlib import import_module
from types import ModuleType

from jaxbai.bandits import Gaussian, Observation
from jaxbai.checks import require
from jaxbai.engine.step import Status
from jaxbai.policies import (
    LUCB,
    PSWSE,
    WTCS,
    Clock,
    Elimination,
    Policy,
    Pull,
    Report,
    SuccessiveElimination,
)
from jaxbai.problem import GaussianNoise, Problem
from jaxbai.results.result import Result
from jaxbai.running import run
from jaxbai.single import Trace, simulate, trace
from jaxbai.statistics.sums import Sum
from jaxbai.tree import Tree, field

__all__ = [
    "LUCB",
    "PSWSE",
    "WTCS",
    "Clock",
    "Elimination",
    "Gaussian",
    "GaussianNoise",
    "Observation",
    "Policy",
    "Problem",
    "Pull",
    "Report",
    "Result",
    "Status",
    "SuccessiveElimination",
    "Sum",
    "Trace",
    "Tree",
    "field",
    "require",
    "run",
    "simulate",
    "trace",
]


def __getattr__(name: str) -> ModuleType:
    """Import the heavier submodules on first use."""
    if name in ("bounds", "plots", "tuning"):
        return import_module(f"jaxbai.{name}")
    raise AttributeError(f"module 'jaxbai' has no attribute {name!r}")
