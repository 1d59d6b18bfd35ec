"""What acting on forecasts would have earned at the quoted prices."""
