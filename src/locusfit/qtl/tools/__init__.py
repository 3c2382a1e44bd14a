"""Commands that make or cut a study's files."""
