"""Columns, significance, findings, summaries and the result objects."""
