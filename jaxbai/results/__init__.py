"""What runs return, and tables of it."""
