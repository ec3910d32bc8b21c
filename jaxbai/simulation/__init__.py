"""The functions that simulate, and their results."""
