"""Paths and URLs, atomic writing, the model folder and checkpoints."""
