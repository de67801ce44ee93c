"""Models that transfer through shared topics."""
