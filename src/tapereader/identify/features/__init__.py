"""A window's events as the numbers that the networks read."""
