"""Boosted trees: grown by LightGBM, and evaluated without it."""
