"""What a model forecasts."""

HORIZON = 60  # seconds, as in the contest
