"""Sums of powers in closed form, smooth in the number of terms."""

from jaxbai.numerics.arrays import Array, namespace

_SHIFT = 8


def power_sum(start: Array, count: Array, power: Array) -> Array:
    """Σ t^power over t = start + 1, …, start + count, to about nine digits for |power| ≤ 3.

    Euler–Maclaurin's midpoint formula is poor near t = 0, so it serves a range shifted up,
    and the terms that the shift loses and gains are added one by one.
    """
    xp = namespace(start, count, power)
    start, count, power = (xp.asarray(x, float) for x in (start, count, power))
    low, high = start + _SHIFT + 0.5, start + count + _SHIFT + 0.5
    growth = xp.log1p(count / low)
    exponent = (power + 1) * growth
    flat = abs(exponent) < 1e-6
    ratio = xp.where(flat, 1 + exponent / 2, xp.expm1(exponent) / xp.where(flat, 1, exponent))
    total = low ** (power + 1) * growth * ratio
    total -= power * (high ** (power - 1) - low ** (power - 1)) / 24
    third = power * (power - 1) * (power - 2)
    total += 7 * third * (high ** (power - 3) - low ** (power - 3)) / 5760
    return total + sum(
        (start + t) ** power - (start + count + t) ** power for t in range(1, _SHIFT + 1)
    )
