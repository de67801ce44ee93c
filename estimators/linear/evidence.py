"""What a target's rows say about the sources: the numbers behind a linear model's report."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp
from sklearn.utils import gen_batches

from bayes_transfer.blocks.linear.lending import FOLLOWS, LIKE_ONE, OWN, Lender, Roles
from bayes_transfer.blocks.linear.likelihood import Likelihood
from bayes_transfer.blocks.linear.matching import Sample
from bayes_transfer.blocks.linear.mixture_posterior import MixturePosterior, lightened
from bayes_transfer.blocks.linear.sites import Array, Gaussians
from bayes_transfer.estimators.verdict import feature_table

_FOLDS, _DRAWS, _HELD_OUT_ROWS, _SOURCES_PER_BATCH = 5, 400, 1000, 50
# If a target follows the sources at all, the chance that it is like just one of them.
_LIKE_ONE_CHANCE = 0.15


@dataclass(frozen=True)
class Judge:
    """Weighs one domain's likelihood against what a lender offers it."""

    lender: Lender
    likelihood: Likelihood
    rng: np.random.Generator

    def log_bayes_factors(self) -> tuple[float, Array]:
        """For following the sources' relation against following none; then for each source alone.

        Every account is detached here, so that level and noise count for nothing.
        """
        lender, likelihood = self.lender, self._whole
        followers, shares = lender.followers(detached=True)
        population = logsumexp(self._log_evidence(likelihood, lender.detach(followers)), b=shares)
        own = logsumexp(self._log_evidence(likelihood, lender.own), b=1 / len(lender.own))
        sources = lender.detach(lender.like_each_source)
        scrambled = lender.scrambled(Gaussians.joined([lender.typical, sources]))
        unrelated = np.logaddexp(own, self._log_evidence(likelihood, scrambled)) - np.log(2)
        each = self._log_evidence(likelihood, sources)
        chances = [1 - _LIKE_ONE_CHANCE, *(_LIKE_ONE_CHANCE * lender.source_chances)]
        return logsumexp([population, *each], b=chances) - unrelated[0], each - unrelated[1:]

    def cross_validated_gains(self) -> Array:
        """Each held-out row's log score, less its score without sources."""
        (sample,) = self.likelihood.samples
        order = self.rng.permutation(len(sample))
        folds = np.array_split(order[:_HELD_OUT_ROWS], min(_FOLDS, max(1, len(order))))
        return np.concatenate(
            [self.gains(sample[np.setdiff1d(order, f)], sample[f]) for f in folds]
        )

    def gains(self, seen: Sample, held_out: Sample) -> Array:
        """The same for the `held_out` rows, after learning from the `seen` ones."""
        if not len(held_out):
            return np.zeros(0)
        _, roles, posterior = self._posterior(replace(self.likelihood, samples=[seen]))
        alone = roles.share * (roles.detached & (roles.account == OWN))
        scores = []
        for chances in (roles.chance, alone):
            draws = posterior.draw(chances, _DRAWS, self.rng)
            by_draw = held_out.log_likelihood(
                self.likelihood.family, draws.weights, draws.log_sigma
            )
            scores.append(logsumexp(by_draw, axis=0))
        return scores[0] - scores[1]

    def borrowed_rows(self) -> Array:
        """Draws of how many rows would pin the relation down as well as the prior does."""
        beliefs, roles, posterior = self._posterior(self._whole)
        draws = posterior.draw(roles.chance, _DRAWS, self.rng)
        relation = np.ix_(self.lender.layout.relation, self.lender.layout.relation)
        information = self.lender.row_information[relation]
        spread = np.array([(cov[relation] * information).sum() for cov in beliefs.cov])
        rows = np.linalg.matrix_rank(information, hermitian=True) / np.maximum(spread, 1e-300)
        noise = np.exp(2 * draws.log_sigma) if self.likelihood.conjugate else 1
        return (rows * np.isin(roles.account, [FOLLOWS, LIKE_ONE]))[draws.component] * noise

    def features(self, to_effects: pd.DataFrame) -> pd.DataFrame:
        """Each borrowed effect in the sources and in the target alone, and whether they agree."""
        layout, vague = self.lender.layout, self.lender.own[-1:]
        kept = ~to_effects.to_numpy()[:, ~layout.relation].any(axis=1)
        matrix = to_effects.to_numpy()[kept]
        (lent, lent_sd), (prior, prior_sd), (own, own_sd) = (
            (matrix @ each.mean[0], np.sqrt(np.vecdot(matrix @ each.cov[0], matrix)))
            for each in (self.lender.typical, vague, self._whole.settle(vague)[1])
        )
        # Dividing the prior out of the posterior leaves what the rows say of this effect alone.
        precision = np.maximum(own_sd**-2 - prior_sd**-2, 1e-6 * prior_sd**-2)
        said = prior + (own - prior) / own_sd**2 / precision
        log_odds = stats.norm.logpdf(said, lent, np.sqrt(1 / precision + lent_sd**2))
        log_odds -= stats.norm.logpdf(said, prior, np.sqrt(1 / precision + prior_sd**2))
        effects = {"in_sources": lent, "in_target_alone": own, "target_sd": own_sd}
        names = to_effects.index[kept].to_flat_index()
        table = feature_table(pd.Series(log_odds, index=names))
        return table.join(pd.DataFrame(effects, index=names))

    def _posterior(self, likelihood: Likelihood) -> tuple[Gaussians, Roles, MixturePosterior]:
        likelihood = self._light(likelihood)
        beliefs, roles = self.lender.prior(likelihood, self.rng)
        return beliefs, roles, MixturePosterior.of(likelihood, beliefs, self.rng)

    @cached_property
    def _whole(self) -> Likelihood:
        return self._light(self.likelihood)

    def _light(self, likelihood: Likelihood) -> Likelihood:
        return lightened(likelihood, self.lender.own[-1:])

    def _log_evidence(self, likelihood: Likelihood, priors: Gaussians) -> Array:
        batches = gen_batches(len(priors), _SOURCES_PER_BATCH)
        return np.concatenate(
            [MixturePosterior.of(likelihood, priors[b], self.rng).log_evidence for b in batches]
        )
