"""Linear, generalised, smooth and penalised models."""
