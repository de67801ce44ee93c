"""Classifiers for domains whose columns may differ."""
