"""Databento's DBN files, their CSV and Parquet exports, and its live records."""
