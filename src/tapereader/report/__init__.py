"""Results, and how they look in a terminal, a page or a notebook. Computes nothing."""
