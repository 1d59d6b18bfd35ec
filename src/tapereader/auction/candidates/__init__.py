"""What evaluations and backtests judge: recipes, trained models, and forecasts made elsewhere."""
