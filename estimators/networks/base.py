"""What the models of links share: ranking, held-out scores and the report."""

from collections.abc import Callable, Hashable, Iterable
from copy import copy
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_transfer.estimators.frames import ROWS_AT_ONCE, Rows, in_blocks
from bayes_transfer.estimators.held_out import held_out_evidence
from bayes_transfer.estimators.networks.links import Links
from bayes_transfer.estimators.networks.rankings import Ranking
from bayes_transfer.estimators.report import TransferReport
from bayes_transfer.estimators.text.tokens import Values
from bayes_transfer.estimators.trial_fits import TrialFits
from bayes_transfer.estimators.verdict import report_evidence
from bayes_transfer.inference import cvb
from bayes_transfer.inference.checks import require_count
from bayes_transfer.inference.draws import each_draw, for_each_draw
from bayes_transfer.inference.settings import CVB, Settings
from bayes_transfer.inference.structure import Structure

NEW, ABSENT = -1, -2
_PREDICTION_DRAWS = 50
# Diagnostics follow this many links.
_JUDGED = 8
_HELD_OUT_SHARE, _FEWEST_LINKS = 0.25, 12


class LinkRanker(TrialFits):
    """Base of the models that give each chooser a distribution over candidates."""

    data_kind = "networks"
    labels_needed = "none"
    engines = ("cvb", "nuts", "advi")

    def log_density(self, X: Any, y: Any = None, *, domains: Any = None) -> np.ndarray:
        """The log chance that each row's link is the next one made; NaN if the row has none.

        A candidate that the fit has not met gets the chance of meeting any new one.
        """
        rows = self._new_rows(X, None, domains)
        # Each block with a new id compares it with all known ones, so many ids get large blocks.
        n_ids = len(self._candidates) + len(self._rankings[0].choosers)
        return in_blocks(self._log_density, rows, max(ROWS_AT_ONCE, n_ids))

    def score(self, X: Any, y: Any = None, *, domains: Any = None) -> float:
        """The mean `log_density` of the rows that have a link."""
        return float(np.nanmean(self.log_density(X, domains=domains)))

    # What each model supplies.

    def _links(self, rows: Rows) -> Links:
        """The rows' links. A candidate may be `NEW`, or `ABSENT`; new choosers follow the known."""
        raise NotImplementedError

    def _ranking(self, values: Values) -> Ranking:
        """The chances of every link, given one value of each free variable."""
        raise NotImplementedError

    def _start(self, data: Any) -> dict[str, np.ndarray]:
        """Start values. Every chain gets the same, so that a topic means the same in all."""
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
        chances = np.mean([each.of_all(np.array([chooser]))[0] for each in self._rankings], axis=0)
        chances[left_out[left_out >= 0]] = 0
        best = pd.Series(chances[: len(self._candidates)]).nlargest(int(n))
        best = best[best > 0]
        return pd.DataFrame({"score": best.to_numpy()}, self._candidates[best.index])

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
        first, last = np.searchsorted(self._past.chooser, [chooser, chooser + 1])
        return self._past.chosen[first:last]

    @cached_property
    def _past(self) -> Links:
        """The links that are not to be recommended again, in the order of their choosers."""
        links = self._made(self._training)
        return links.keep(np.argsort(links.chooser))

    def _made(self, data: Any) -> Links:
        """Every link that a chooser has already made."""
        return Links(data.chooser, data.chosen)

    def _trial(self, data: Any, held_out: Links) -> np.ndarray:
        """The log chances of some links after a rough fit to other data with the same ids."""
        trial = copy(self)
        trial._learn(data)
        return np.log(trial._ranking(self._trial_means(data)).of_links(held_out))

    def _log_density(self, rows: Rows) -> np.ndarray:
        links = self._links(rows)
        known = links.chosen >= 0
        found = np.where(links.chosen == NEW, np.log(self._novelty), np.nan)
        chances = np.mean([each.of_links(links.keep(known)) for each in self._rankings], axis=0)
        found[known] = np.log(chances * (1 - self._novelty))
        return found

    @cached_property
    def _rankings(self) -> list[Ranking]:
        return [self._ranking(each) for each in self._samples]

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

    def _structure(self, data: Any) -> Structure:
        start = cache(lambda: self._start(data))
        return Structure(identified=partial(self._identified, data), start=lambda _: start())

    def _report(self, target: int | None) -> TransferReport:
        data, sources = self._training_data("A new transfer report"), self._sources(target)
        name = None if target is None else self.domains_.tolist()[target]
        gains = relation = np.empty(0)
        if sources and len(data) >= _FEWEST_LINKS:
            held = self._rng().permutation(len(data)) < _HELD_OUT_SHARE * len(data)
            kept, held_out = data.keep(~held), Links(data.chooser, data.chosen).keep(held)
            scores = self._trial(kept, held_out)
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
        return np.log(for_each_draw(draws, lambda it: self._ranking(it).of_links(data), len(data)))

    def _replicate(self, data: Links, draws: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
        return for_each_draw(draws, lambda it: self._ranking(it).draw(data.chooser, rng), len(data))

    def _prior_outcomes(self, data: Links, draws: int) -> np.ndarray:
        return self._candidates.to_numpy()[super()._prior_outcomes(data, draws)]
