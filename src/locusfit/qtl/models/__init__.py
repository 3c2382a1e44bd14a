"""Genetic models of each gene's expression: training them, and applying them to new people."""
