"""The plain path: one run after another, exactly as `simulate` makes them.

Runs that step together take both sides of a branch, and step on after they end. A loop of the
user's own might then never finish, and a callback would see steps that never happened.
"""

import jax
import jax.numpy as jnp
from jax import lax

from jaxbai.core.rng import run_key
from jaxbai.core.run import Run, Setup, begin, step_alone
from jaxbai.core.status import RUNNING
from jaxbai.engine.backend import Backend, power_of_two
from jaxbai.engine.pool import Pool, Queue
from jaxbai.numerics.arrays import Array
from jaxbai.numerics.control import choose


class Serial(Backend):
    description = "one run at a time on each CPU core"
    first_budget = 2**14

    def store_size(self, n_runs: int, bytes_a_run: int) -> int:
        return min(2**14, power_of_two(2**26 / bytes_a_run))

    def lanes(self, width: int, store_size: int) -> int:
        return 1

    def block(self, width: int, narrows: bool) -> int:
        return 1


def work(setups: Setup, key: Array, pool: Pool, queue: Queue, budget: Array) -> Pool:
    """`pool.work` for a tile of one lane, whose run has yet to begin if it has taken no step."""

    def take_run(carry: tuple[Run, Run, Array, Array]) -> tuple[Run, Run, Array, Array]:
        outcomes, run, place, budget = carry
        instance = queue.instance[place]
        setup = jax.tree.map(lambda x: x[..., 0 if x.shape[-1] == 1 else instance], setups)
        setup = setup.in_run(run_key(key[:, 0], queue.seed[place]))
        run, budget = lax.while_loop(
            lambda carry: (carry[0].status == RUNNING) & (carry[1] > 0),
            lambda carry: (step_alone(setup, carry[0])[0], carry[1] - 1),
            (choose(run.clock.step == 0, begin(setup), run), budget),
        )
        outcomes = jax.tree.map(
            lambda rows, x: lax.dynamic_update_index_in_dim(rows, x, place, 0),
            outcomes,
            run.replace(states=None),
        )
        ended = run.status != RUNNING
        clock = run.clock._replace(step=jnp.where(ended, 0, run.clock.step))
        return outcomes, run.replace(clock=clock), place + ended, budget

    store, held, head = pool
    outcomes, run, place, _ = lax.while_loop(
        lambda carry: (carry[2] < queue.length) & (carry[3] > 0),
        take_run,
        (store.runs, jax.tree.map(lambda x: x[..., 0], held.runs), head - held.taken[0], budget),
    )
    taken = place < queue.length
    held = held._replace(taken=taken[None], runs=jax.tree.map(lambda x: x[..., None], run))
    return Pool(store._replace(runs=outcomes), held, place + taken)
