"""What a model knows of its training data, so that it can tell when other data does not fit."""
