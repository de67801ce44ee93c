"""The JAX form of every custom Op."""
