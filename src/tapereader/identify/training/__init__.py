"""Training a classifier, and adapting it to later windows."""
