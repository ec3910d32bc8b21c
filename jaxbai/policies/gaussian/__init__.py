"""Policies for Gaussian noise that may fall with time."""
