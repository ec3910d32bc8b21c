"""Policies for noise that does not change with time."""
