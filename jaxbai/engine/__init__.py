"""The simulator. It names no policy and no bandit."""
