"""Null models, variant coding, the test and its permutation null. Nothing here opens a file."""
