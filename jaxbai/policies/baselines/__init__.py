"""Baselines from the literature, written with the public interface alone."""
