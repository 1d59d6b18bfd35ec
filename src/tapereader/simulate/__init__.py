"""A seeded market, for the demo, tests and benchmarks."""
