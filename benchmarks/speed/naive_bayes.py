"""Naive Bayes beside the uncollapsed textbook PyMC model, in least bulk ESS per second.

Both sides fit the election survey with 8 labels from Ohio, by nutpie's NUTS with 4 chains.
The textbook model is the symmetric hierarchy with every domain's tables as Dirichlet variables,
on counts rather than rows. Its time leaves out compilation, and ours is a whole second `fit` call.
ESS is that of μ and κ. The symmetric row compares two forms of one model.
"""

import time

import arviz as az
import numpy as np
import nutpie
import pymc as pm

import bayes_transfer as bt
from benchmarks.speed.harness import Comparison, isolated, peak_megabytes

# Eleven domains keep the textbook model to about a minute.
SOURCES = [
    "Iowa",
    "Texas",
    "Oregon",
    "Maine",
    "Utah",
    "Georgia",
    "Idaho",
    "Nevada",
    "Kansas",
    "Vermont",
]
SETTINGS = bt.NUTS(draws=500, tune=400, chains=4)


def load(seed: int) -> bt.TransferSplit:
    return bt.datasets.load_election("Ohio", 8, sources=SOURCES, random_state=seed)


def least_ess(tree: object) -> float:
    return float(az.ess(tree, var_names=["mu", "kappa"]).to_dataset().min().to_dataarray().min())


def ours(coupling: str, seed: int) -> tuple[float, float]:
    split = load(seed)
    model = bt.HierarchicalNaiveBayes(
        **split.arguments, coupling=coupling, inference=SETTINGS, random_state=seed
    )
    imported = peak_megabytes()
    model.fit(split.X, split.y)
    started = time.perf_counter()
    model.fit(split.X, split.y)
    seconds = time.perf_counter() - started
    return least_ess(model.idata_) / seconds, peak_megabytes() - imported


def textbook(cores: int, seed: int) -> tuple[float, float]:
    split = load(seed)
    encoded, data = bt.HierarchicalNaiveBayes(**split.arguments)._encoded_copy(
        split.X, split.y, None
    )
    class_sizes, by_class = encoded._tables.split(data.counts)
    levels = encoded._tables.levels
    tables = [class_sizes, *np.split(by_class, np.cumsum(levels[1:-1]), axis=-1)]
    imported = peak_megabytes()
    with pm.Model() as model:
        mu = pm.Normal("mu", np.log(10 * levels.mean()), 1)
        kappa = pm.LogNormal("kappa", mu + np.log(levels / levels.mean()), 2)
        for f, counts in enumerate(tables):
            mean = pm.Dirichlet(f"mean_{f}", np.ones(counts.shape[1:]))
            theta = pm.Dirichlet(f"theta_{f}", kappa[f] * mean, shape=counts.shape)
            pm.Multinomial(f"x_{f}", counts.sum(axis=-1), theta, observed=counts)
    compiled = nutpie.compile_pymc_model(model, var_names=["mu", "kappa"])
    started = time.perf_counter()
    tree = nutpie.sample(
        compiled,
        draws=SETTINGS.draws,
        tune=SETTINGS.tune,
        chains=SETTINGS.chains,
        cores=cores,
        seed=seed,
        progress_bar=False,
    )
    seconds = time.perf_counter() - started
    return least_ess(tree) / seconds, peak_megabytes() - imported


def run(cores: int, seeds: int) -> list[Comparison]:
    theirs, their_memory = np.median(
        [isolated(textbook, cores, seed, cores=cores) for seed in range(seeds)], axis=0
    )
    rows = []
    for coupling in ("mixture", "symmetric"):
        rate, memory = np.median(
            [isolated(ours, coupling, seed, cores=cores) for seed in range(seeds)], axis=0
        )
        work = f"Naive Bayes, {coupling}"
        rows.append(
            Comparison(
                work,
                "textbook PyMC",
                "ESS per second",
                rate,
                theirs,
                rate / theirs,
                20,
                memory,
                their_memory,
            )
        )
    return rows
