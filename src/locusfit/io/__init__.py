"""One module per file format. Readers never compute a test."""
