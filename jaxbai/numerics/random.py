"""Counter-based random numbers, written so that XLA turns them into plain vector code.

`jax.random` runs the same generator on a CPU as a rolled loop, several times slower.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxbai.numerics.arrays import Array
from jaxbai.numerics.elementary import log2_parts, polynomial

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = np.uint32(0x1BD11BDA)
_SIGN = np.uint32(1 << 31)

# The normal quantile with upper tail 2^−(x + 3)², for tails from ½ to 2^−33:
# a least-squares fit on Chebyshev nodes, lowest power first.
_QUANTILE = (
    2.88563505, 1.30906668, -0.0314851343, 0.00798617327,
    -0.00211468609, 0.000641420647, -0.000185943367, 2.00467532e-05,
    -5.11533368e-07, 7.47130651e-06, -3.74568615e-06, 5.12272003e-07,
)  # fmt: skip


@partial(jax.jit, inline=True)  # Here and below, this saves tracing them again.
def threefry(key: Sequence[Array], first: ArrayLike, second: ArrayLike) -> tuple[Array, Array]:
    """Threefry-2x32-20: two random words from a two-word key and a two-word counter."""
    *_, words = threefry_rounds(key, first, second)
    return words


def threefry_rounds(
    key: Sequence[Array], first: ArrayLike, second: ArrayLike
) -> Iterator[tuple[Array, Array]]:
    """The generator's state after each round, and last of all its output."""
    words = (key[0], key[1], key[0] ^ key[1] ^ _KEY_PARITY)
    x, y = jnp.broadcast_arrays(first + words[0], second + words[1])
    for group in range(1, 6):
        for shift in _ROTATIONS[(group - 1) % 2]:
            x = lax.add(x, y)
            left = lax.shift_left(y, np.uint32(shift))
            right = lax.shift_right_logical(y, np.uint32(32 - shift))
            y = lax.bitwise_xor(lax.bitwise_or(left, right), x)
            yield x, y
        x = x + words[group % 3]
        y = y + (words[(group + 1) % 3] + np.uint32(group))
    yield x, y


def uniform(bits: Array) -> Array:
    """A number strictly between 0 and 1 from a random word."""
    return jnp.minimum(_as_float(bits >> 1) * 2.0**-31, np.float32(1 - 2.0**-24))


@partial(jax.jit, inline=True)
def normal(bits: Array) -> Array:
    """A standard normal from a random word: the top bit is its sign, the rest its tail."""
    whole, fraction = log2_parts(_as_float(bits & ~_SIGN))
    halvings = (32 - whole).astype(jnp.float32) - fraction
    size = polynomial(_QUANTILE, jnp.sqrt(halvings) - 3)
    signed = lax.bitcast_convert_type(size, jnp.uint32) ^ (bits & _SIGN)
    return lax.bitcast_convert_type(signed, jnp.float32)


def _as_float(bits: Array) -> Array:
    """The midpoint of the cell that 31 bits name."""
    return bits.astype(jnp.int32).astype(jnp.float32) + 0.5


def below(word: Array, count: Array) -> Array:
    """⌊word·count/2³²⌋ in 32-bit arithmetic, since float32 could not reach every whole number."""
    (a, b), (c, d) = ((x >> 16, x & 0xFFFF) for x in (word, count.astype(np.uint32)))
    middle = a * d + (b * d >> 16)
    return (a * c + (middle >> 16) + ((middle & 0xFFFF) + b * c >> 16)).astype(np.int32)
