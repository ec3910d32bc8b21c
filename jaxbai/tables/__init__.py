"""From a user's table of past pulls to arrays."""
