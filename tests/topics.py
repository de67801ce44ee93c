"""What the tests of several topic models share."""

import pymc as pm
from sklearn.metrics.pairwise import cosine_similarity


def at_a_prior_draw(model):
    """A draw of the free variables, and each Potential's value there, both by name."""
    variables = [*model.free_RVs, *model.potentials]
    drawn = pm.draw(variables, random_seed=0, mode="FAST_COMPILE")
    named = {each.name: value for each, value in zip(variables, drawn, strict=True)}
    return named, {each.name: float(named.pop(each.name)) for each in model.potentials}


def nearest(planted, found):
    """For each planted topic, the position of the fitted one most like it."""
    return cosine_similarity(planted, found).argmax(axis=1)
