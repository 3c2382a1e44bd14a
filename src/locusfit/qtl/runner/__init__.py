"""Chunks, resuming, threads and clusters. Nothing here knows any statistics."""
