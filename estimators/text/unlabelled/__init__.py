"""The bases of the topic models that use no labels."""
