"""What the models of links share: ranking, held-out scores and the report."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_transfer.estimators.base import TransferEstimator
from bayes_transfer.estimators.frames import Rows
from bayes_transfer.estimators.held_out import held_out_evidence
from bayes_transfer.estimators.networks.links import Links
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.text.corpus import draw_columns
from bayes_transfer.estimators.verdict import report_evidence
from bayes_transfer.inference import cvb
from bayes_transfer.inference.checks import require_count
from bayes_transfer.inference.draws import each_draw, for_each_draw
from bayes_transfer.inference.settings import CVB, Settings

NEW, ABSENT = -1, -2
_PREDICTION_DRAWS, _JUDGED, _CELLS_AT_ONCE = 50, 8, 2_000_000
_HELD_OUT_SHARE, _FEWEST_LINKS = 0.25, 12
_TRIAL = CVB(tolerance=0.01, draws=2)

type Values = Mapping[str, np.ndarray]


class LinkRanker(TransferEstimator):
    """Base of the models that give each chooser a distribution over candidates."""

    data_kind = "networks"
    labels_needed = "none"
    engines = ("cvb", "nuts", "advi")

    def log_density(self, X: Any, y: Any = None, *, domains: Any = None) -> np.ndarray:
        """The log chance that each row's link is the next one made; NaN if the row has none.

        A candidate that the fit has not met gets the chance of meeting any new one.
        """
        links = self._links(self._new_rows(X, None, domains))
        known = links.chosen >= 0
        found = np.where(links.chosen == NEW, np.log(self._novelty), np.nan)
        found[known] = self._log_chances(links.keep(known)) + np.log1p(-self._novelty)
        return found

    def score(self, X: Any, y: Any = None, *, domains: Any = None) -> float:
        """The mean `log_density` of the rows that have a link."""
        return float(np.nanmean(self.log_density(X, domains=domains)))

    # What each model supplies.

    def _links(self, rows: Rows) -> Links:
        """The rows' links. A candidate may be `NEW`, or `ABSENT`; new choosers follow the known."""
        raise NotImplementedError

    def _chances(self, values: Values, choosers: np.ndarray) -> np.ndarray:
        """Choosers × candidates probabilities, given one value of each free variable."""
        raise NotImplementedError

    def _rivals(self, kept: Any, held_out: Links) -> tuple[np.ndarray, np.ndarray]:
        """Log chances without the sources, and with their frequencies but not their pattern."""
        raise NotImplementedError

    def _sources(self, target: int | None) -> list[Hashable]:
        raise NotImplementedError

    # What they call.

    def _learn_candidates(self, ids: pd.Index, mentions: np.ndarray, chosen: np.ndarray) -> None:
        """Keep the candidates' ids. Those met in one row only show how often new ones come."""
        self._candidates = ids
        self._novelty = float(((mentions[chosen] == 1).sum() + 1) / (len(chosen) + 2))

    def _best(self, chooser: int, n: int, left_out: np.ndarray) -> pd.DataFrame:
        require_count(n, "n")
        asked = np.array([chooser])
        chances = np.mean([self._chances(each, asked)[0] for each in self._samples], axis=0)
        allowed = np.setdiff1d(np.flatnonzero(chances[: len(self._candidates)]), left_out)
        scores = pd.DataFrame({"score": chances[allowed]}, self._candidates[allowed])
        return scores.nlargest(int(n), "score")

    def _seen(
        self,
        chooser: int,
        exclude_seen: bool | Iterable[Hashable],
        find: Callable[[pd.Series], np.ndarray],
    ) -> np.ndarray:
        if isinstance(exclude_seen, Iterable):
            listed = [exclude_seen] if isinstance(exclude_seen, str) else list(exclude_seen)
            return find(pd.Series(listed))
        if not exclude_seen:
            return np.empty(0, np.intp)
        if "_training" not in vars(self):
            raise ValueError(
                "A saved model does not keep who chose what. Pass those to leave out as "
                "exclude_seen=[...], or exclude_seen=False."
            )
        return self._chosen_by(chooser, self._training)

    def _chosen_by(self, chooser: int, data: Any) -> np.ndarray:
        return data.chosen[data.chooser == chooser]

    def _trial(self, data: Any) -> Self:
        """This model fitted, a little more roughly, to other data with the same ids."""
        trial = copy(self)
        trial.progress = False
        if self._diagnostics.engine == "cvb":
            trial.inference = _TRIAL
        trial._fit_encoded(data)
        return trial

    def _log_chances(self, links: Links, samples: list[Values] | None = None) -> np.ndarray:
        total, samples = np.zeros(len(links)), samples or self._samples
        for at, choosers, row in self._blocks(links):
            for values in samples:
                total[at] += self._chances(values, choosers)[row, links.chosen[at]]
        return np.log(total / len(samples))

    def _mean(self, name: str) -> np.ndarray:
        return np.mean([each[name] for each in self._samples], axis=0)

    @cached_property
    def _samples(self) -> list[Values]:
        """The values over which predictions are averaged. Under cvb, variables are independent."""
        if self._diagnostics.engine == "cvb":
            return [cvb.means(self.idata_["variational"].to_dataset())]
        return list(each_draw(self.idata_["posterior"].to_dataset(), _PREDICTION_DRAWS))

    # The frame's hooks.

    def _auto_engine(self, data: Any) -> Settings:
        return CVB()

    def _report(self, target: int | None) -> TransferReport:
        data, sources = self._training_data("A new transfer report"), self._sources(target)
        name = None if target is None else self.domains_.tolist()[target]
        gains = relation = np.empty(0)
        if sources and len(data) >= _FEWEST_LINKS:
            held = self._rng().permutation(len(data)) < _HELD_OUT_SHARE * len(data)
            kept, held_out = data.keep(~held), Links(data.chooser, data.chosen).keep(held)
            scores = self._trial(kept)._log_chances(held_out)
            gains, relation = (scores - rival for rival in self._rivals(kept, held_out))
        evidence = held_out_evidence(len(gains), gains, relation, dict.fromkeys(sources, relation))
        if len(gains):
            note = f"The labelled rows are {len(gains):,} links that were held out of trial fits."
            return report_evidence(name, evidence, (note,))
        report = report_evidence(name, evidence)
        few = f"There are {len(data)} links to judge by, and a verdict takes {_FEWEST_LINKS}."
        return replace(report, summary=few) if sources else report

    def _identified(self, data: Links, draws: xr.Dataset) -> xr.Dataset:
        """The log chances of a few of the links."""
        watched = np.arange(len(data)) % (1 + len(data) // _JUDGED) == 0
        logs = self._log_likelihood(Links(data.chooser, data.chosen).keep(watched), draws)
        return xr.Dataset({"log_chance": (("chain", "draw", "link"), logs)}) if len(data) else draws

    def _observed(self, data: Links) -> np.ndarray:
        return data.chosen

    def _log_likelihood(self, data: Links, draws: xr.Dataset) -> np.ndarray:
        return for_each_draw(draws, lambda values: self._log_chances(data, [values]), len(data))

    def _replicate(self, data: Links, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        def drawn(values: Values) -> np.ndarray:
            chosen = np.empty_like(data.chosen)
            for at, choosers, row in self._blocks(data):
                chosen[at] = draw_columns(self._chances(values, choosers), row, rng)
            return chosen

        return for_each_draw(draws, drawn, len(data))

    def _prior_outcomes(self, data: Links, draws: int) -> np.ndarray:
        return self._candidates.to_numpy()[super()._prior_outcomes(data, draws)]

    def _blocks(self, links: Links) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Some links' positions, their distinct choosers, and each link's place among those."""
        choosers, row = np.unique(links.chooser, return_inverse=True)
        size = 1 + _CELLS_AT_ONCE // (1 + len(self._candidates))
        for block, at in pd.Series(row).groupby(row // size).indices.items():
            yield at, choosers[block * size :][:size], row[at] % size
