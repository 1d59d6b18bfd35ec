"""The order book that every vendor's updates are applied to."""
