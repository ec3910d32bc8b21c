"""The protocols, and the one step that joins them. Start with `policy.py` and `step.py`."""
