"""Scoring a classifier and comparing stocks, and the report pages that show the results."""
