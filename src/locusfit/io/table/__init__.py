"""From bytes to a typed table: the one reader that every format is built on."""
