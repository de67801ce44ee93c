"""Numeric vectors with a class each, where the target's classes are new or rare."""
