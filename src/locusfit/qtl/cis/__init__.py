"""The cis scan: a plan of chunks, each chunk's tests, and the tables that follow."""
