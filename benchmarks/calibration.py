"""Simulation-based calibration of each model under each of its engines.

    python -m benchmarks.calibration [MODEL ...] [--engines nuts gibbs] [--simulations 100]

It exits with an error if a sampler fails, or if a planted error goes unnoticed. Variational
engines are measured and not judged: they are expected to be too narrow.
"""

import argparse
import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm

import bayes_transfer as bt
from bayes_transfer.estimators.ratings import Ratings
from bayes_transfer.evaluation.calibration import Calibration, calibrate

SAMPLERS = ("nuts", "gibbs")
SETTINGS = {
    "nuts": bt.NUTS(draws=300, tune=300, chains=2, target_accept=0.9),
    "gibbs": bt.Gibbs(sweeps=1000),
    "advi": bt.ADVI(draws=600),
    "cvb": bt.CVB(),
}
_RATINGS = {"n_factors": 2}, {"n_users": 12, "n_items": 6, "n_target": 3}
# For each model, options under which it is a generative story, and sizes for its simulator.
CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "HierarchicalNaiveBayes": ({}, {"n_target": 100, "n_features": 4}),
    "HierarchicalRegressor": ({}, {"n_sources": 5, "n_source_rows": 20, "n_features": 2}),
    "SharedPMF": _RATINGS,
    "TopicBridgedLDA": (
        {"source_weight": 1, "damp_repeats": False},
        {"n_documents": 8, "n_tokens": 15, "n_words": 12},
    ),
    "HDP": (
        {"n_topics": 2, "alpha": 10, "domain_alpha": 30, "eta": 0.5},
        {"n_topics": 2, "n_documents": 5, "n_tokens": 15, "n_words": 9},
    ),
    "BetaProcessFactorAnalysis": (
        {"n_factors": 2},
        {"n_sources": 1, "n_source_rows": 20, "n_target": 10, "n_features": 4},
    ),
    "FaultyPMF": _RATINGS,
}


class FaultyPMF(bt.SharedPMF):
    """An error planted in the likelihood: each rating counts twice."""

    engines = ("gibbs",)

    def _build(self, data: Ratings) -> pm.Model:
        twice = np.tile(np.arange(len(data.rating)), 2)
        return super()._build(replace(data, pairs=data.pairs[twice], rating=data.rating[twice]))


PLANTED = {"FaultyPMF": FaultyPMF}


def model_class(name: str) -> Any:
    return PLANTED.get(name) or getattr(bt, name)


def check(name: str, engine: str, simulations: int, n_jobs: int | None = None) -> Calibration:
    options, sizes = CASES.get(name, ({}, {}))
    split = model_class(name).simulate(random_state=0, **sizes)
    model = model_class(name)(**split.arguments, **options, inference=SETTINGS[engine])
    return calibrate(
        model, split.X, split.y, simulations=simulations, random_state=0, n_jobs=n_jobs
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(CASES))
    parser.add_argument("--engines", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--simulations", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=-1)
    asked, surprises = parser.parse_args(), []
    if unknown := set(asked.models) - {*PLANTED, *bt.catalogue().index}:
        parser.error(f"not in bt.catalogue(): {', '.join(sorted(unknown))}")
    for name in asked.models:
        for engine in (each for each in asked.engines if each in model_class(name).engines):
            found = check(name, engine, asked.simulations, asked.jobs)
            passed = f"{found.passed_diagnostics:.0%} of fits pass their diagnostics"
            print(f"\n{name} by {engine} ({passed}): {found}", flush=True)
            if engine in SAMPLERS and found.ok == (name in PLANTED):
                surprises.append(f"{name} by {engine}")
    if surprises:
        sys.exit(f"\nUnexpected results: {', '.join(surprises)}.")


if __name__ == "__main__":
    main()
