"""What makes the pool fast on a CPU. It changes the speed, and never a result."""
