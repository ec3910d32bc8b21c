"""Bounds on what a policy costs. All take batches, and work in float64 on the host."""

from jaxbai.bounds.characteristic import characteristic_time, optimal_weights, samples
from jaxbai.bounds.decaying import pswse_cost, wtcs_cost, wtcs_error
from jaxbai.bounds.lower_cost import cost
from jaxbai.bounds.ratio import ratio_hardness, ratio_theorem4

__all__ = [
    "characteristic_time",
    "cost",
    "optimal_weights",
    "pswse_cost",
    "ratio_hardness",
    "ratio_theorem4",
    "samples",
    "wtcs_cost",
    "wtcs_error",
]
