"""Naive Bayes, the regressor and the classifier on ten million rows in 1,000 domains.

Domain sizes follow Zipf's law, from 1.3 million rows down to 1,300, and the rows are shuffled. One
more domain, the target, has 30. Domains and categories are strings.

The linear data have six numbers (one log-normal, and one missing in 2% of rows) and two categories
of 3 and 5 levels, which make 16 weights. Each domain's weights scatter around the population's, 2%
of the domains follow nobody, and noise differs by domain. For naive Bayes there are three classes
and ten features, of 2 to 12 levels or normal given the class; 2% of the domains have their
classes rotated.

Every model has its defaults, and a process of its own on two cores, after a small fit has loaded
its compiled code. Memory is that process's peak during the call, with the input and the imports.
Predictions are of all the rows, in all their domains. They are scored on those rows, which flatters
ten million of them very little, and beside the simulator's own parameters.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, log_softmax
from sklearn.metrics import roc_auc_score

import bayes_transfer as bt
from benchmarks.speed.harness import isolated, peak_megabytes, reset_peak

N_ROWS, N_SOURCES, N_TARGET_ROWS = 10_000_000, 1000, 30
MODELS = ("HierarchicalNaiveBayes", "HierarchicalRegressor", "HierarchicalClassifier")
SLOPES, TAU = np.array([0.5, -0.4, 0.3, 0.2, -0.1, 0.0]), 0.1
_LEVELS, _CLASSES, _ODD_EVERY = (2, 2, 3, 4, 5, 8, 12), 3, 50


class Data(NamedTuple):
    """`best` is the mean log density of `y` under the true parameters."""

    X: pd.DataFrame
    y: pd.Series
    best: float


def run(scale: float) -> list[dict[str, Any]]:
    n_rows = round(scale * N_ROWS)
    return [row for name in MODELS for row in isolated(measure, name, n_rows, cores=2)]


def measure(name: str, n_rows: int) -> list[dict[str, Any]]:
    model = getattr(bt, name)(target="target", random_state=0, progress=False)
    small = simulate(name, 2000, n_sources=20)
    model.fit(small.X, small.y).log_density(small.X, small.y)
    X, y, best = simulate(name, n_rows)

    def row(work: str, call: Callable[[], Any], describe: Callable[[Any], str]) -> dict[str, Any]:
        reset_peak()
        start = time.perf_counter()
        answer = call()
        seconds, memory = time.perf_counter() - start, peak_megabytes()
        work = f"{name} {work}, {n_rows:,} rows"
        return {"work": work, "seconds": seconds, "MB": memory, "quality": describe(answer)}

    def coverage(intervals: np.ndarray) -> str:
        return f"90% intervals cover {((intervals[:, 0] < y) & (y < intervals[:, 1])).mean():.1%}"

    def score(densities: np.ndarray) -> str:
        return f"log score {densities.mean():.4f}; the truth's is {best:.4f}"

    rows = [
        row("fit", lambda: model.fit(X, y), recovery),
        row("report", model.transfer_report, verdict),
        row("log_density", lambda: model.log_density(X, y), score),
    ]
    if name == "HierarchicalRegressor":
        rows += [
            row("predict", lambda: model.predict(X), lambda mean: f"RMSE {(mean - y).std():.3f}"),
            row("predict_interval", lambda: model.predict_interval(X), coverage),
        ]
    return rows


def recovery(model: Any) -> str:
    passed = "passes" if model.diagnostics().ok else "FAILS"
    judged = f"{model.diagnostics().engine} {passed} its diagnostics"
    if isinstance(model, bt.HierarchicalNaiveBayes):
        return judged
    posterior, terms = model.idata_["posterior"], [f"x{j}" for j in range(len(SLOPES))]
    scales = model._design.to_effects().loc[terms].to_numpy()
    slopes = posterior["w0"].to_numpy().reshape(-1, scales.shape[1]) @ scales.T
    worst = np.abs((slopes.mean(axis=0) - SLOPES) / slopes.std(axis=0)).max()
    return (
        f"{judged}; slopes within {worst:.1f} sd; tau {posterior['tau_slope'].mean():.3f} for {TAU}"
    )


def verdict(report: Any) -> str:
    """Also how well the target's rows rank the odd sources below the others."""
    odd = report.sources.index.str.removeprefix("site ").astype(int) % _ODD_EVERY == 0
    auc = roc_auc_score(~odd, report.sources["log_bayes_factor"])
    return f"verdict: {report.verdict}; AUC {auc:.2f} for odd sources"


def simulate(name: str, n_rows: int, n_sources: int = N_SOURCES) -> Data:
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, n_sources + 1)
    sizes = [*rng.multinomial(n_rows - N_TARGET_ROWS, shares / shares.sum()), N_TARGET_ROWS]
    domain = rng.permutation(np.repeat(np.arange(n_sources + 1), sizes))
    if "NaiveBayes" in name:
        columns, y, best = _naive_bayes(domain, rng)
    else:
        columns, y, best = _linear(domain, "Classifier" in name, rng)
    columns["domain"] = _strings(domain, [*(f"site {s + 1}" for s in range(n_sources)), "target"])
    return Data(pd.DataFrame(columns, copy=False), pd.Series(y), best)


def _linear(domain: np.ndarray, classes: bool, rng: np.random.Generator) -> tuple[Any, ...]:
    n, n_domains = len(domain), domain.max() + 1
    slopes = rng.normal(SLOPES, TAU, (n_domains, len(SLOPES)))
    odd = slice(_ODD_EVERY - 1, -1, _ODD_EVERY)
    slopes[odd] = rng.normal(0, 0.5, slopes[odd].shape)
    eta, columns = rng.normal(0, 0.4, n_domains)[domain], {}
    for j in range(len(SLOPES)):
        x = rng.lognormal(0, 0.7, n) - 1.28 if j == 1 else rng.normal(size=n)
        missing = rng.random(n) < 0.02 * (j == 4)
        eta += slopes[domain, j] * x * ~missing
        columns[f"x{j}"] = np.where(missing, np.nan, x)
    for levels in (3, 5):
        code = rng.integers(levels, size=n)
        effects = rng.normal(rng.normal(0, 0.3, levels), TAU * np.sqrt(2), (n_domains, levels))
        eta += effects[domain, code]
        columns[f"kind of {levels}"] = _strings(code, list("abcde"[:levels]))
    if classes:
        y = rng.random(n) < expit(eta)
        return columns, y, np.log(expit(np.where(y, eta, -eta))).mean()
    sigma = rng.lognormal(0, 0.2, n_domains)[domain]
    y = rng.normal(eta, sigma)
    return columns, y, stats.norm.logpdf(y, eta, sigma).mean()


def _naive_bayes(domain: np.ndarray, rng: np.random.Generator) -> tuple[Any, ...]:
    n, n_domains, columns = len(domain), domain.max() + 1, {}
    label, scores = rng.integers(_CLASSES, size=n), np.zeros((n, _CLASSES))
    for j, levels in enumerate(_LEVELS):
        theta = rng.gamma(
            100 * rng.dirichlet(np.full(levels, 2), _CLASSES), size=(n_domains, _CLASSES, levels)
        )
        theta /= theta.sum(axis=-1, keepdims=True)
        chance, bounds = rng.random(n), theta.cumsum(axis=-1)
        code = sum(chance > bounds[domain, label, level] for level in range(levels - 1))
        scores += np.log(theta).mT[domain, code]
        columns[f"answer {j}"] = _strings(code, [f"level {level}" for level in range(levels)])
    for j in range(3):
        means = rng.normal(0, 0.4, _CLASSES)
        columns[f"x{j}"] = x = rng.normal(means[label])
        scores -= (x[:, None] - means) ** 2 / 2
    best = log_softmax(scores, axis=1)[np.arange(n), label].mean()
    rotated = (domain + 1) % _ODD_EVERY == 0
    return columns, (label + rotated) % _CLASSES, best


def _strings(codes: np.ndarray, names: list[str]) -> Any:
    return pd.array(names, dtype="str").take(codes)
