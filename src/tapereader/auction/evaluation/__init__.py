"""Scoring and explaining forecasts, and the report pages that show the results."""
