"""Atomic files, and the result folder."""
