"""Fit a model and its baselines to the same splits, and keep what the results table shows."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import bayes_transfer as bt

# One number for a split, or one for each of its held-out rows.
type Score = float | np.ndarray


@dataclass(frozen=True)
class Estimate:
    """A mean score and its standard error."""

    mean: float
    error: float

    @classmethod
    def of(cls, scores: list[Score]) -> "Estimate":
        """Over the splits if there are several, and otherwise over the one split's rows."""
        values = pd.Series(np.ravel(scores[0]) if len(scores) == 1 else map(np.mean, scores))
        return cls(values.mean(), values.sem())


@dataclass(frozen=True)
class Row:
    """A model's score on one task. `lead` is its paired margin over the best baseline."""

    model: str
    task: str
    metric: str
    score: Estimate
    baselines: dict[str, Estimate]
    lead: Estimate
    engine: str
    seconds: float
    passed: int
    fits: int


def measure(
    make: Callable[[bt.TransferSplit], Any],
    splits: Iterable[bt.TransferSplit],
    *,
    task: str,
    metric: str,
    higher_is_better: bool,
    score: Callable[[Any, bt.TransferSplit], Score],
    baselines: Mapping[str, Callable[[bt.TransferSplit], Score]],
    variant: str = "",
) -> Row:
    """Fit `make(split)` to each split, and score it beside each baseline.

    Splits are hashable, so `functools.cache` lets several rows share a baseline's work. `variant`
    names any option that is not the default.
    """
    ours, seconds, diagnostics = [], [], []
    theirs: dict[str, list[Score]] = {name: [] for name in baselines}
    with warnings.catch_warnings(action="ignore", category=bt.InferenceWarning):
        for split in splits:
            model, start = make(split), time.process_time()
            model.fit(split.X, split.y)
            seconds.append(time.process_time() - start)
            diagnostics.append(model.diagnostics())
            ours.append(score(model, split))
            for name, baseline in baselines.items():
                theirs[name].append(baseline(split))
    sign = 1 if higher_is_better else -1
    leads = [
        Estimate.of([sign * (a - b) for a, b in zip(ours, scores, strict=True)])
        for scores in theirs.values()
    ]
    return Row(
        model=f"`{type(model).__name__}`" + (f", {variant}" if variant else ""),
        task=task,
        metric=f"{metric} {'↑' if higher_is_better else '↓'}",
        score=Estimate.of(ours),
        baselines={name: Estimate.of(scores) for name, scores in theirs.items()},
        lead=min(leads, key=lambda lead: lead.mean),
        engine="/".join(sorted({each.engine for each in diagnostics})),
        seconds=float(np.median(seconds)),
        passed=sum(each.ok for each in diagnostics),
        fits=len(diagnostics),
    )
