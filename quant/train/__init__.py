"""Brevitas QAT of the encoder, together with the decoder."""
