"""Policies for the best ratio of reward to cost."""
