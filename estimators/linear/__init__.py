"""The base of the linear models: their encoding, their two stages of fitting and their reports."""
