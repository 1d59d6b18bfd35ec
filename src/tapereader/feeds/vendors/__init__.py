"""Each vendor's files, decoded into the same book updates and closing imbalances."""
