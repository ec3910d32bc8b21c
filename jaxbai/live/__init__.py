"""Real experiments, on the functions that the simulator runs."""
