"""Races: every active arm is measured on the same task, or in the same batch."""
