"""Models whose domains or classes share a tree."""
