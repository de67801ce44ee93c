"""Comparisons, sensitivity, learning curves, baselines and the HTML report."""
