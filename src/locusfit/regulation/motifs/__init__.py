"""Which transcription-factor motifs explain expression."""
