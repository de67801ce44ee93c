"""Two small LDAs that serve the models with a topic for each class."""

from collections.abc import Callable

import numpy as np
import pymc as pm
import xarray as xr
from scipy import sparse

from bayes_transfer.blocks.admixture import admixture
from bayes_transfer.estimators.text.corpus import Corpus
from bayes_transfer.estimators.text.tokens import Values
from bayes_transfer.inference import cvb
from bayes_transfer.inference.settings import CVB
from bayes_transfer.inference.structure import Structure

# Few topics that stand for classes want flatter priors than many free ones.
ALPHA, ETA = 0.5, 0.3


def crossed(
    table: np.ndarray, counts: sparse.csr_matrix, weight: float, rng: np.random.Generator
) -> np.ndarray:
    """A words × classes table, after bridging from `weight` times it to unlabelled documents."""
    n_words, n_classes = table.shape
    with pm.Model() as model:
        phi = pm.Dirichlet("phi", np.full(n_words, ETA), shape=(n_classes, n_words))
        theta = pm.Dirichlet("theta", np.full(n_classes, ALPHA), shape=(counts.shape[0], n_classes))
        pm.Potential("words", admixture(theta, phi, counts))
        pm.Potential("labelled_words", admixture(np.eye(n_classes), phi, weight * table.T))
    centre = Structure(start=lambda _: {"phi": table.T + 1, "theta": np.ones(n_classes)})
    fit = cvb.run(model, CVB(draws=1), centre, rng, progress=False)
    return (fit.groups["variational"]["phi"].to_numpy().T - ETA).clip(min=0)


def with_fixed_topics(corpus: Corpus, tables: np.ndarray, alpha: float) -> pm.Model:
    """The model that folds documents into domains × topics × words. One table may serve all."""
    n_topics, group = tables.shape[1], corpus.domain.clip(max=len(tables) - 1)
    with pm.Model() as model:
        theta = pm.Dirichlet("theta", np.full(n_topics, alpha), shape=(len(corpus), n_topics))
        pm.Potential("words", admixture(theta, tables, corpus.counts, group=group))
    return model


def posterior_mean(
    polynomial: Callable[[Values], np.ndarray], idata: xr.DataTree, engine: str
) -> np.ndarray:
    """The mean of a product of variables that the data need not identify one by one."""
    if engine == "cvb":
        # Under cvb they are independent, and its few draws would only add noise.
        return polynomial(cvb.means(idata["variational"].to_dataset()))
    draws = {str(name): each.to_numpy() for name, each in idata["posterior"].data_vars.items()}
    return polynomial(draws).mean(axis=(0, 1))
