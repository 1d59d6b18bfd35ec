"""Small networks that read one row at a time. They train in NumPy, and need no PyTorch."""
