"""What is true of the market: its calendar, the auction's clock, the index and the targets."""
