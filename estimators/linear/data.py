"""A linear model's encoded rows, and what it keeps of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_transfer.blocks.linear.families import Family
from bayes_transfer.blocks.linear.layout import Layout, Membership
from bayes_transfer.blocks.linear.likelihood import Likelihood
from bayes_transfer.blocks.linear.matching import Sample
from bayes_transfer.blocks.linear.pilot import Pilot, run_pilot
from bayes_transfer.blocks.linear.products import Products
from bayes_transfer.blocks.linear.sites import Array, Sites, Stack
from bayes_transfer.estimators.shards import sampled
from bayes_transfer.estimators.storage import storable
from bayes_transfer.estimators.tabular import MAX_JUDGED_ROWS

for _record in (Layout, Membership, Sites):
    storable(_record)


@storable
@dataclass(frozen=True)
class OutcomeTotals(Stack):
    """Sums over each domain's labelled rows. Numeric outcomes are measured from their centre."""

    rows: Array
    size: Array
    total: Array
    squares: Array

    @classmethod
    def of(cls, family: Family, y: Array, size: Array, domain: Array, n_domains: int) -> Self:
        known = ~np.isnan(y)
        y = y[known] - family.centre * family.identity_link
        sums = (np.ones(len(y)), size[known], y, y**2)
        return cls(*(np.bincount(domain[known], each, n_domains).astype(float) for each in sums))

    @classmethod
    def of_statistics(cls, sites: Sites) -> Self:
        return cls(sites.count, sites.count, sites.shift[:, 0], -2 * sites.constant)

    def reach(self, family: Family) -> Array:
        """Domains × 2: how much to widen the vague priors of a domain on quite another scale."""
        level = family.level(self.total, self.size)
        if family.identity_link:
            sd = np.sqrt((self.squares / np.maximum(self.rows, 1) - level**2).clip(0))
        else:
            level, sd = (level - family.centre) * (self.rows > 0), 0 * level
        return np.maximum(1, np.column_stack([np.abs(level), sd]) / (2 * family.unit))


@storable
@dataclass(frozen=True)
class DomainSummaries:
    """What a fitted model keeps of its rows: enough to draw any domain's weights, and to update.

    `sites` and `own_sites` are each domain's likelihood as a follower and as an outlier, and
    `follows` is the probability of the first.
    """

    layout: Layout
    members: Membership
    totals: OutcomeTotals
    sites: Sites
    own_sites: Sites
    follows: Array

    @property
    def likelier_sites(self) -> Sites:
        return self.sites.where(self.follows >= 0.5, self.own_sites)


@dataclass(frozen=True)
class LinearData:
    """Rows with their domains (`y` is NaN if unlabelled), and sites for rows no longer at hand.

    Normal outcomes are fitted from `frozen` alone, which then holds the statistics of all rows.
    `target` is the domain that the sources lend to. It is None if all borrow from each other, or
    if there are no sources.
    """

    family: Family
    layout: Layout
    members: Membership
    totals: OutcomeTotals
    rows: Sample
    domain: Array
    frozen: Sites
    target: int | None

    @property
    def labelled(self) -> Array:
        return ~np.isnan(self.rows.y[:, 0])

    @cached_property
    def likelihood(self) -> Likelihood:
        if self.family.conjugate:
            return Likelihood.of_sites(self.family, self.frozen)
        domain = self.domain[self.labelled]
        order = np.flatnonzero(self.labelled)[np.argsort(domain, kind="stable")]
        ends = np.cumsum(np.bincount(domain, minlength=len(self.frozen)))
        samples = [self.rows[chosen] for chosen in np.split(order, ends[:-1])]
        return Likelihood(self.family, samples, self.frozen)

    def likelihood_of(self, domain: int) -> Likelihood:
        """One domain's, with rows to cross-validate."""
        if not self.family.conjugate:
            return self.likelihood.select([domain])
        rows = np.flatnonzero(self.labelled & (self.domain == domain))
        whole = self.frozen[[domain]]
        kept = Likelihood(
            self.family, [self.rows[rows[sampled(rows, MAX_JUDGED_ROWS)]]], whole - whole
        )
        return replace(kept, frozen=whole - kept.statistics)

    def with_outcomes(self, y: Array) -> Self:
        """The same rows with other outcomes."""
        changed = replace(self, rows=replace(self.rows, y=y))
        if not self.family.conjugate:
            return changed
        products = Products.of(self.family, self.rows.X, y[:, 0], self.domain, len(self.frozen))
        return replace(changed, frozen=products.as_sites(self.family))

    @cached_property
    def pilot(self) -> Pilot:
        """A point estimate of the hierarchy from the sources."""
        likelihood, members = self.sources()
        return run_pilot(likelihood, self.layout, members)

    def sources(self) -> tuple[Likelihood, Membership]:
        """The likelihood and membership with every trace of the target's rows taken out."""
        samples = [s[:0] if d == self.target else s for d, s in enumerate(self.likelihood.samples)]
        kept = np.arange(len(samples)) != self.target
        members = replace(
            self.members,
            may_leave=self.members.may_leave & kept,
            own_sd=np.where(kept[:, None], self.members.own_sd, self.layout.own_sd()),
        )
        # Adding zero turns -0 into 0, or the signs of the target's sums would show in a hash.
        frozen = self.frozen.times(kept).map(lambda each: each + 0.0)
        return Likelihood(self.family, samples, frozen), members
