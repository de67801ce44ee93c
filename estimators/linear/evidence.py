"""What a target's rows say about the sources: the numbers behind a linear model's report."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp
from sklearn.utils import gen_batches

from bayes_transfer.blocks.linear.lending import OWN, Lender, TargetPrior
from bayes_transfer.blocks.linear.likelihood import Likelihood, Sample
from bayes_transfer.blocks.linear.mixture_posterior import MixturePosterior, lightened
from bayes_transfer.blocks.linear.sites import Array, Gaussians

_FOLDS, _DRAWS, _HELD_OUT_ROWS, _SOURCES_PER_BATCH = 5, 400, 1000, 50
# A feature's status is a pointer and no verdict, so it takes lower odds.
_FEATURE_ODDS = 3.0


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
        lender, likelihood = self.lender, self._light(self.likelihood)
        prior = lender.prior(likelihood, self.rng)
        follows = prior.detached & (prior.account != OWN)
        weights = prior.share[follows] * lender.account_weights(prior.account[follows])
        related = logsumexp(self._log_evidence(likelihood, prior.beliefs[follows]), b=weights)
        own = logsumexp(self._log_evidence(likelihood, lender.own), b=1 / len(lender.own))
        sources = lender.detach(lender.like_each_source)
        scrambled = lender.scrambled(Gaussians.joined([lender.typical, sources]))
        unrelated = np.logaddexp(own, self._log_evidence(likelihood, scrambled)) - np.log(2)
        return related - unrelated[0], self._log_evidence(likelihood, sources) - unrelated[1:]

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
        prior, posterior = self._posterior(replace(self.likelihood, samples=[seen]))
        alone = prior.share * (prior.detached & (prior.account == OWN))
        scores = []
        for chances in (prior.chance, alone):
            draws = posterior.draw(chances, _DRAWS, self.rng)
            by_draw = held_out.log_likelihood(
                self.likelihood.family, draws.weights, draws.log_sigma
            )
            scores.append(logsumexp(by_draw, axis=0))
        return scores[0] - scores[1]

    def borrowed_rows(self, row_information: Array) -> Array:
        """Draws of how many rows would pin the relation down as well as the prior does.

        `row_information` is the mean precision in the weights of one row, with sigma at 1 if the
        outcome is normal.
        """
        prior, posterior = self._posterior(self.likelihood)
        draws = posterior.draw(prior.chance, _DRAWS, self.rng)
        relation = np.ix_(*[self.lender.layout.relation] * 2)
        information = row_information[relation]
        spread = np.array([(cov[relation] * information).sum() for cov in prior.beliefs.cov])
        rows = np.linalg.matrix_rank(information, hermitian=True) / np.maximum(spread, 1e-300)
        noise = np.exp(2 * draws.log_sigma) if self.likelihood.conjugate else 1
        return np.where(prior.account == OWN, 0, rows)[draws.component] * noise

    def features(self, to_effects: pd.DataFrame) -> pd.DataFrame:
        """Each borrowed effect in the sources and in the target alone, and whether they agree."""
        layout, vague = self.lender.layout, self.lender.own[-1:]
        kept = ~to_effects.to_numpy()[:, ~layout.relation].any(axis=1)
        matrix = to_effects.to_numpy()[kept]
        (lent, lent_sd), (prior, prior_sd), (own, own_sd) = (
            (matrix @ each.mean[0], np.sqrt(np.vecdot(matrix @ each.cov[0], matrix)))
            for each in (self.lender.typical, vague, self._light(self.likelihood).settle(vague)[1])
        )
        # Dividing the prior out of the posterior leaves what the rows say of this effect alone.
        precision = np.maximum(own_sd**-2 - prior_sd**-2, 1e-6 * prior_sd**-2)
        said = prior + (own - prior) / own_sd**2 / precision
        log_odds = stats.norm.logpdf(said, lent, np.sqrt(1 / precision + lent_sd**2))
        log_odds -= stats.norm.logpdf(said, prior, np.sqrt(1 / precision + prior_sd**2))
        decided = [log_odds >= np.log(_FEATURE_ODDS), log_odds <= -np.log(_FEATURE_ODDS)]
        table = {
            "status": np.select(decided, ["transfers", "conflicts"], "unclear"),
            "log_bayes_factor": log_odds,
            "in_sources": lent,
            "in_target_alone": own,
            "target_sd": own_sd,
        }
        frame = pd.DataFrame(table, index=to_effects.index[kept])
        return frame.sort_values("log_bayes_factor", key=np.abs, ascending=False)

    def _posterior(self, likelihood: Likelihood) -> tuple[TargetPrior, MixturePosterior]:
        likelihood = self._light(likelihood)
        prior = self.lender.prior(likelihood, self.rng)
        return prior, MixturePosterior.of(likelihood, prior.beliefs, self.rng)

    def _light(self, likelihood: Likelihood) -> Likelihood:
        return lightened(likelihood, self.lender.own[-1:])

    def _log_evidence(self, likelihood: Likelihood, priors: Gaussians) -> Array:
        batches = gen_batches(len(priors), _SOURCES_PER_BATCH)
        return np.concatenate(
            [MixturePosterior.of(likelihood, priors[b], self.rng).log_evidence for b in batches]
        )
