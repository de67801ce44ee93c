"""Models whose classes share attributes."""
