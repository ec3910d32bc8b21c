"""The sizes that the library accepts."""

MAX_ARMS = 100_000
MAX_COUNT = 2**31 - 1  # Rounds and pulls are counted in int32.

# These keep every square and every sum of precisions inside float32.
MAX_DECAY = 3.0
MIN_SCALE, MAX_SCALE = 1e-15, 1e15
MAX_CORRELATION = 0.99999
