"""Asking language models: for aspects, for judgments and for training data."""
