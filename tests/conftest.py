import jax
import matplotlib as mpl
import pytest

mpl.use("Agg")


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
