import gc

import jax
import matplotlib as mpl
import pytest

mpl.use("Agg")
gc.set_threshold(100_000)  # Tracing makes objects by the million, and few of them are garbage.


@pytest.fixture
def compilations():
    """A list that grows by one with each XLA compilation."""
    events = []

    def listen(name, seconds, **_):
        if name.endswith("backend_compile_duration"):
            events.append(name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
