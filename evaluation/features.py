"""Mixed columns as the numeric matrix that scikit-learn's estimators and the distances need."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from bayes_transfer.estimators.columns import Schema
from bayes_transfer.estimators.frames import Table, column

# Many estimators take only dense input, so only a matrix emptier than this stays sparse.
_SPARSE_BELOW = 0.02


class FeatureEncoder(TransformerMixin, BaseEstimator):
    """Standardises numbers, imputes them with an indicator, and expands categories.

    With `text`, that column becomes tf-idf and the rest are ignored. Sparse input passes through.
    """

    def __init__(self, text: Hashable = None) -> None:
        self.text = text

    def fit(self, X: Table, y: Any = None) -> Self:
        if self.text is not None:
            self.words_ = TfidfVectorizer(sublinear_tf=True).fit(self._documents(X))
        elif not sparse.issparse(X):
            self.schema_ = Schema.learn(X)
            kinds = [each.kind for each in self.schema_.columns] or ["number"]
            is_category = np.equal(kinds, "category")
            imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
            self.columns_ = make_column_transformer(
                (make_pipeline(imputer, StandardScaler()), ~is_category),
                (OneHotEncoder(handle_unknown="ignore"), is_category),
                sparse_threshold=_SPARSE_BELOW,
            ).fit(self._cells(X))
        return self

    def transform(self, X: Table) -> Any:
        if self.text is not None:
            return self.words_.transform(self._documents(X))
        return X if sparse.issparse(X) else self.columns_.transform(self._cells(X))

    def _cells(self, X: pd.DataFrame) -> np.ndarray:
        # With no features a constant one stands in, and leaves the estimator its intercept.
        return np.column_stack(self.schema_.read(X) or [np.zeros(len(X))])

    def _documents(self, X: Table) -> pd.Series:
        return column(X, self.text, "the text").astype("str").fillna("")


def joined(*blocks: Any) -> Any:
    """Dense or sparse blocks side by side."""
    if any(sparse.issparse(block) for block in blocks):
        return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
    return np.hstack(blocks)
