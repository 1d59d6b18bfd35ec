"""Features: formulas over the day so far, and the one compiled step that works them out."""
