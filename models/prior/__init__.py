"""Models that transfer through a shared prior."""
