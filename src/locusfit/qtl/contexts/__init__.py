"""Effects across tissues, cell types or conditions: how they are shared, and how they differ."""
