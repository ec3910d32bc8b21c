"""Arrays, pytrees, random numbers and sums. Nothing here knows of bandits."""
