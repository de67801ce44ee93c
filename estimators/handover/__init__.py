"""The estimator that wraps a PyMC model and hands its posterior from the sources to a target."""
