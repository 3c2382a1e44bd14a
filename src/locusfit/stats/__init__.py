"""Tail probabilities, false discovery rates and transforms."""
