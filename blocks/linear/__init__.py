"""The maths of hierarchical linear models, from a domain's rows to the draws of its weights."""
