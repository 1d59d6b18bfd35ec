"""What the user adds to our features: columns, a function, formulas and a daily table."""
