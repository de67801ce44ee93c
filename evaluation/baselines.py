"""The seven baselines of Daumé III (2007), Frustratingly easy domain adaptation."""

from typing import Any

import numpy as np
from scipy import sparse

from bayes_transfer.evaluation.baseline import Baseline
from bayes_transfer.evaluation.features import joined
from bayes_transfer.evaluation.learner import Learner, Sample, inner_folds
from bayes_transfer.inference.checks import Positive


class SourceOnly(Baseline):
    """SRC: train on the sources."""

    def _learn(self, sample: Sample) -> Learner:
        return Learner(self._recipe, sample.labelled.source)


class TargetOnly(Baseline):
    """TGT: train on the target."""

    def _learn(self, sample: Sample) -> Learner:
        return Learner(self._recipe, sample.labelled.target)


class Pooled(Baseline):
    """ALL: train on every row alike."""

    def _learn(self, sample: Sample) -> Learner:
        return Learner(self._recipe, sample.labelled)


class Weighted(Baseline):
    """WEIGHTED: ALL with a `source_weight`, by default one that makes both sides weigh alike."""

    source_weight: Positive | None = None

    def _learn(self, sample: Sample) -> Learner:
        rows = sample.labelled
        balanced = max(len(rows.target), 1) / max(len(rows.source), 1)
        self.source_weight_ = self.source_weight or balanced
        return Learner(self._recipe, rows, np.where(rows.in_target, 1.0, self.source_weight_))


class SourcePrediction(Baseline):
    """PRED: TGT with SRC's prediction as an extra feature."""

    def _learn(self, sample: Sample) -> Learner:
        self.source_ = Learner(self._recipe, sample.labelled.source)
        predicted = self.source_.predict(sample.X)
        self._centre, self._scale = predicted.mean(axis=0), predicted.std() or 1.0
        return Learner(self._recipe, sample.with_features(self._extended(sample.X)).labelled.target)

    def _predict(self, X: Any) -> np.ndarray:
        return self.learner_.predict(self._extended(X))

    def _extended(self, X: Any) -> Any:
        # Standardised like the other features, or a penalty would depend on the outcome's units.
        return joined(X, (self.source_.predict(X) - self._centre) / self._scale)


class Interpolated(Baseline):
    """LININT: λ·SRC + (1 − λ)·TGT, with λ (`source_share_`) chosen on held-out target rows."""

    def _learn(self, sample: Sample) -> Learner:
        target = sample.labelled.target
        self.source_ = Learner(self._recipe, sample.labelled.source)
        # From 1 down, so that with no target rows the tie goes to the sources.
        shares = np.linspace(1, 0, 21)[:, None, None]
        losses = np.zeros(len(shares))
        for rest, fold in inner_folds(len(target), self._recipe.seed):
            held = target[fold]
            own = Learner(self._recipe, target[rest]).predict(held.X)
            blends = shares * self.source_.predict(held.X) + (1 - shares) * own
            losses += self._loss(blends, held.y)
        self.source_share_ = shares[losses.argmin()].item()
        return Learner(self._recipe, target)

    def _loss(self, blends: np.ndarray, y: np.ndarray) -> np.ndarray:
        if not self._recipe.n_classes:
            return ((blends[..., 0] - y) ** 2).sum(axis=1)
        return -np.log(blends[:, np.arange(len(y)), y.astype(int)].clip(1e-12)).sum(axis=1)

    def _predict(self, X: Any) -> np.ndarray:
        return self._blend(self.source_.predict(X), self.learner_.predict(X))

    def _noise(self) -> tuple[float, float]:
        variance, degrees = self._blend(self.source_.noise, self.learner_.noise)
        return variance, degrees

    def _blend(self, source: Any, target: Any) -> np.ndarray:
        return np.average([source, target], 0, [self.source_share_, 1 - self.source_share_])


class Augmented(Baseline):
    """AUGMENT: ALL on features (x, x, 0) for a source row and (x, 0, x) for a target row.

    x includes a constant, so that the target can have its own intercept.
    """

    def _learn(self, sample: Sample) -> Learner:
        rows = sample.labelled
        return Learner(self._recipe, rows.with_features(_augmented(rows.X, rows.in_target)))

    def _predict(self, X: Any) -> np.ndarray:
        return self.learner_.predict(_augmented(X, np.ones(X.shape[0], dtype=bool)))


def _augmented(X: Any, in_target: np.ndarray) -> Any:
    X = joined(X, np.ones((X.shape[0], 1)))
    target_copy = sparse.diags(in_target.astype(float)) @ X
    return joined(X, X - target_copy, target_copy)


BASELINES: dict[str, type[Baseline]] = {
    "SRC": SourceOnly,
    "TGT": TargetOnly,
    "ALL": Pooled,
    "WEIGHTED": Weighted,
    "PRED": SourcePrediction,
    "LININT": Interpolated,
    "AUGMENT": Augmented,
}
