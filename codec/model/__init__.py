"""Model files: an encoder with its sensor and decoder, and finding the one that made a stream."""
