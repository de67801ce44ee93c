"""Models that transfer through shared factors."""
