"""Does transfer help? Comparisons, baselines, learning curves, distances and sensitivity."""

from bayes_transfer.evaluation.baselines import (
    BASELINES,
    Augmented,
    Interpolated,
    Pooled,
    SourceOnly,
    SourcePrediction,
    TargetOnly,
    Weighted,
)
from bayes_transfer.evaluation.calibration import calibrate
from bayes_transfer.evaluation.comparison import compare
from bayes_transfer.evaluation.curves import LearningCurve, learning_curve
from bayes_transfer.evaluation.flat import FlatModel
from bayes_transfer.evaluation.folds import TargetKFold
from bayes_transfer.evaluation.importance import ImportanceWeighted
from bayes_transfer.evaluation.pairs import PairwiseTransfer, pairwise_transfer
from bayes_transfer.evaluation.ranking import Comparison
from bayes_transfer.evaluation.robustness import Sensitivity, sensitivity
from bayes_transfer.evaluation.separation import best_chain, domain_distances
from bayes_transfer.evaluation.suggestions import suggest
from bayes_transfer.evaluation.tca import TCA
from bayes_transfer.evaluation.tradaboost import TrAdaBoost

__all__ = [
    "BASELINES",
    "TCA",
    "Augmented",
    "Comparison",
    "FlatModel",
    "ImportanceWeighted",
    "Interpolated",
    "LearningCurve",
    "PairwiseTransfer",
    "Pooled",
    "Sensitivity",
    "SourceOnly",
    "SourcePrediction",
    "TargetKFold",
    "TargetOnly",
    "TrAdaBoost",
    "Weighted",
    "best_chain",
    "calibrate",
    "compare",
    "domain_distances",
    "learning_curve",
    "pairwise_transfer",
    "sensitivity",
    "suggest",
]
