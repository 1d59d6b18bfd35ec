"""Live forecasts: one session, fed by frames, JSON Lines, an exchange feed or the contest."""
