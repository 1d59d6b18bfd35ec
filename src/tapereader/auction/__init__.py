"""Forecasting each stock against the index in the closing auction."""
