"""A desk's orders and fills, and the planner that a replay and a live session share."""
