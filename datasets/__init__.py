"""Source and target splits: of example data, of published benchmarks, and of your own frame."""

from bayes_transfer.datasets.split import TransferSplit

__all__ = ["TransferSplit"]
