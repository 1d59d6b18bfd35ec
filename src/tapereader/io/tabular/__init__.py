"""CSV and Parquet files and callers' frames, read as typed columns and written back."""
