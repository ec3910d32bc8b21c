"""The papers' experiments. Each module's `reproduce(out, seeds)` writes figures and a table."""
