"""The baseline: one scalar Numba loop a policy, as tight as we can make it.

Each loop skips idle rounds and dropped arms, leaves a scan as soon as it can, and reads whatever
does not depend on the noise (logarithms, powers, whole radii) from a table that is made once for
all runs and is not timed. The loops serve one sigma for all arms and epsilon = 0 only.

Each factory takes `(bandit, delta, sample_cost, horizon)`, and gives a function `(rng, out)` that
fills a row of arm, rounds and pulls for each run.
"""

import numba

compiled = numba.njit(fastmath=True, nogil=True, error_model="numpy")
