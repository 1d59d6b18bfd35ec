"""From an exchange feed to live forecasts: files, or records as they arrive."""
