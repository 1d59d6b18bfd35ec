"""Splitters and uncertainty. Import the modules themselves: `splitters` loads scikit-learn."""
