"""Charts, tables and templates, for a terminal, a page or a notebook. Computes nothing."""
