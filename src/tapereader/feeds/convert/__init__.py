"""A feed's days into tables of event windows or auction snapshots."""
