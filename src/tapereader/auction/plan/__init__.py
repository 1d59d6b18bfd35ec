"""Plans for a desk's orders, replayed on recorded days and scored against the close."""
