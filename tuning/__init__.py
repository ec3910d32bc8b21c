"""The cheapest settings that keep a policy's guarantee."""

from jaxbai.tuning.exhaustive import Grid, grid
from jaxbai.tuning.search import Tuned, tune
from jaxbai.tuning.smooth import surrogate

__all__ = ["Grid", "Tuned", "grid", "surrogate", "tune"]
