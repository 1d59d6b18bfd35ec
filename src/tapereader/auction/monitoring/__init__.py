"""Running a saved model unattended: nightly updates, a way back, and an alarm on decay."""
