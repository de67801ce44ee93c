"""Models in which the source's fitted model is the target's starting point."""
