"""Model formulas in R's notation, from text to a design matrix."""
