"""Networks, in PyTorch, that read a stock's day so far and the other stocks of its instant."""
