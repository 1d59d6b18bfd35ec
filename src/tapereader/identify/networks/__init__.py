"""The networks that name a stock: the default token network and the published GRU."""
