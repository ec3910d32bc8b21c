"""Random numbers and running statistics that know nothing of bandits."""
