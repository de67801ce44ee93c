"""Draw the README's picture and the chart of models: `python docs/figures.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import bayes_transfer as bt
from bayes_transfer.estimators import plots
from bayes_transfer.estimators.tree_plot import draw_tree
from bayes_transfer.estimators.trees import read_tree
from bayes_transfer.evaluation.suggestions import FIRST_CHOICES

FOLDER = Path(__file__).parent
CHART = {
    "A table, with a number to predict": {
        "straight lines will do": "HierarchicalRegressor",
        "the outcome bends": "RBFMultiTaskRegressor",
        "I have my own PyMC model": "PosteriorAsPrior",
    },
    "A table, with a class to predict": {
        "the same classes everywhere": "HierarchicalClassifier, HierarchicalNaiveBayes",
        "domains come in families": "ClusteredNaiveBayes",
        "the target has no labels": "ClassificationPPCA",
        "domains have different columns": "LatentProbitClassifier, KernelizedBayesianTransfer, "
        "HeterogeneousRBM",
        "new classes, a few examples each": "BayesianPLDA, OneShotGaussian, TreePriorClassifier",
        "new classes, only described": "AttributeClassifier, DAP, IAP",
    },
    "Measurements, with no outcome": {"shared and private factors": "BetaProcessFactorAnalysis"},
    "Texts to classify": {
        "classes are subjects": "TopicBridgedLDA, TopicBridgedPLSA",
        "a class has other words in the target": "CrossDomainTopicIndexing, DualPLSA, "
        "CollaborativeDualPLSA, HIDC",
        "classes form a tree": "TransferHLDA",
        "new classes, described by attributes": "AttributeTopicModel, CategoryTopicModel",
    },
    "Texts to explore": {
        "an unknown number of topics": "HDP, SparseMultiTaskHDP, NestedHDP",
        "topics that only one collection has": "DistinctTopicModel, JointMixtureModel, SwitchedLDA",
        "one topic, in each collection's words": "CrossCollectionMixture, DifferentialTopicModel, "
        "TauLDA",
        "few or short target texts": "LDAFeatures, DualLDA, LifelongLDA",
        "several languages": "PolylingualTreeLDA",
    },
    "Sequences": {"tag each token": "HierarchicalCRF", "predict the next": "DoublyHierarchicalLM"},
    "Ratings": {
        "users or items in common": "SharedPMF, MultiDomainPMF",
        "clicks or likes too": "TPCF",
        "nothing in common": "RatingPatternModel, PCLF",
    },
    "Networks": {
        "friends' tastes": "ComSoc",
        "partners in another field": "CrossDomainTopicLearning",
    },
}


def chart() -> None:
    answers = {case: names for cases in CHART.values() for case, names in cases.items()}
    charted = {name for names in answers.values() for name in names.split(", ")}
    if missing := set(bt.catalogue().index) ^ charted:
        raise ValueError(f"The chart and the catalogue differ in {sorted(missing)}.")
    tree = read_tree({"What do you have?": {kind: list(cases) for kind, cases in CHART.items()}})
    notes = [answers.get(node, "") for node in tree.nodes]
    marked = np.array([note.split(", ")[0] in FIRST_CHOICES for note in notes])
    _, ax = plt.subplots(figsize=(9.5, 7.5), layout="constrained")
    draw_tree(tree, ax, title="", notes=notes, marked=marked)
    ax.figure.savefig(FOLDER / "choosing.png", dpi=90)


def borrowing() -> None:
    """A drug's curve in one person, from four measurements, with and without the other eleven."""
    split = bt.datasets.load_theophylline(target=3, n_target=4, random_state=0)
    own = split.X[split.domain] == split.target
    hours = split.X_test.iloc[[0] * 200].assign(Time=np.linspace(0, 12, 200))
    figure, panels = plt.subplots(1, 2, figsize=(9, 2.6), sharey=True, layout="constrained")
    cases = {"Four measurements alone": own, "Borrowing from eleven other people": own | True}
    for ax, (title, rows) in zip(panels, cases.items(), strict=True):
        model = bt.RBFMultiTaskRegressor(**split.arguments, random_state=0)
        model.fit(split.X[rows], split.y[rows])
        band = model.predict_interval(hours, prob=0.9).T
        plots.axes(ax).fill_between(hours["Time"], *band, color=plots.BLUE, alpha=0.2, linewidth=0)
        ax.plot(hours["Time"], model.predict(hours), color=plots.BLUE, label="prediction, 90%")
        ax.plot(split.X["Time"][own], split.y[own], "ko", label="seen")
        ax.plot(split.X_test["Time"], split.y_test, "o", color=plots.ORANGE, label="held out")
        ax.set(title=title, xlabel="hours after the dose", xlim=(-0.3, 12.5))
    panels[0].set_ylabel("concentration, mg/L")
    panels[1].legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    figure.savefig(FOLDER / "borrowing.png", dpi=100)


if __name__ == "__main__":
    borrowing()
    chart()
