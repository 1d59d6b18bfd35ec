"""Naming the stock behind a window of order-book events."""
