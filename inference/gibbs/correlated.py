"""A chain for users who have a vector in each domain, with the covariance Ω between domains.

The members of the user side are then (domain, user) pairs. Items are drawn as in any chain.
"""

from collections.abc import Mapping

import numpy as np

from bayes_transfer.inference.gibbs.chain import Chain, Workspace
from bayes_transfer.inference.gibbs.domains import draw_noise
from bayes_transfer.inference.gibbs.members import Rescaling, draw_members, draw_rescaling
from bayes_transfer.inference.gibbs.reading import Factorisation
from bayes_transfer.inference.gibbs.roles import SPARE_FREEDOM, covariance_root
from bayes_transfer.inference.gibbs.scalars import GRID, slice_width
from bayes_transfer.inference.gibbs.state import Side
from bayes_transfer.inference.gibbs.symmetries import mix_factors

# With a domain last, the last entry of the Wishart's root is χ with 1 + SPARE_FREEDOM degrees.
_ROOT_PRIOR = ((1 + SPARE_FREEDOM) * GRID - np.exp(2 * GRID) / 2)[None]


class CorrelatedChain(Chain):
    def __init__(
        self, problem: Factorisation, start: Mapping[str, np.ndarray], rng: np.random.Generator
    ) -> None:
        super().__init__(problem, start, rng)
        n_users, n_domains = problem.shapes["user_bias"]
        self._freedom = n_domains + SPARE_FREEDOM
        root = covariance_root(
            start.get(problem.names["root_below"], np.zeros((n_domains, n_domains))),
            start.get(problem.names["root_diagonal"], np.full(n_domains, self._freedom)),
        )
        self._covariance = root @ root.T

        # Views with the axes (coordinates..., domain, user).
        work = self._user_work
        self._vectors, self._weights, self._slope, self._curvature = (
            each[..., : n_domains * n_users].reshape(*each.shape[:-1], n_domains, n_users)
            for each in (self.users.deviation, self.users.weight, work.slope, work.curvature)
        )
        self._vectors[:] = root @ self._vectors
        self._cells = work.cells._replace(member=work.cells.member % np.uint32(n_users))
        self._line_work = Workspace(self.users._replace(deviation=self._vectors[:, 0]), self._cells)
        self._line_work.give = self._line_work.give[:0]

    def _user_values(self) -> dict[str, np.ndarray]:
        root = np.linalg.cholesky(self._freedom * self._covariance)
        unused = np.triu(self._rng.standard_normal(root.shape))
        return self._member_values("user", self._whitened()) | {
            "user_weight": self._weights[0],
            "root_below": np.tril(root, -1) + unused,
            "root_diagonal": np.diag(root) ** 2,
        }

    def _update_users(self) -> None:
        work, n_domains = self._user_work, len(self._covariance)
        self._find_quadratics(work, self._item_work)
        for k in range(1, len(work.curvature)):
            work.curvature[:k, k] = work.curvature[k, :k]
        squares = self._sum_errors(work, self._item_work)[2] * self.users.weight[work.cells.member]
        # One domain at a time suits users with many ratings, and all together suits a strong Ω.
        for d, direction in enumerate(np.eye(n_domains)):
            line = self._line_along(direction, slice(d, d + 1))
            self._rescale_domain(d, line, squares)
            self._draw_along(line, direction, slice(d, d + 1), 0.0)
            self._draw_row(d, line)
        direction, every = self._covariance[self._rng.integers(n_domains)], slice(None)
        self._draw_along(self._line_along(direction, every), direction, every, self._relaxation)

        sums = self._sum_errors(work, self._item_work)
        draw_noise(self.domains, self._weights[0], self._cells, sums, self._reach)
        self._weights[1:] = self._weights[0]
        self._shift_biases()
        self._shift_factors()
        self._draw_covariance()
        self._draw_scales()

    def _line_along(self, direction: np.ndarray, moved: slice) -> Side:
        """The users, as one vector each that moves those of domain d by `direction[d]`."""
        work, n_users = self._line_work, self._vectors.shape[-1]
        pull = np.linalg.solve(self._covariance, direction)
        precision, direction = direction @ pull, direction[moved].astype(np.float32)
        work.slope[:, :n_users] = np.einsum("d,kdi->ki", direction, self._slope[:, moved])
        work.curvature[..., :n_users] = np.einsum(
            "d,kmdi->kmi", direction**2, self._curvature[:, :, moved]
        )
        along = (pull / precision).astype(np.float32) @ self._vectors
        return self.users._replace(deviation=along, scale=self.users.scale / precision**0.5)

    def _rescale_domain(self, d: int, line: Side, squares: np.ndarray) -> None:
        """Draw domain d's noise, then its variance given the other domains, with its vectors
        integrated out; they must be drawn afresh next."""
        work, cells, domains = self._line_work, self._cells, self.domains
        first, last = cells.domain_starts[d : d + 2]
        given = line, work.slope, work.curvature
        width = slice_width(self._reach, max(last - first, 1))
        if count := float(cells.starts[last] - cells.starts[first]):
            misfit = squares[first:last].sum() / domains.noise[d] ** 2
            move = Rescaling(domains.noise[[d]], domains.noise_prior[[d]], count, misfit)
            factor = draw_rescaling(*given, move, width)
            domains.noise[d] *= factor
            for each in (*given[1:], self._slope[:, d], self._curvature[:, :, d]):
                each /= factor**2

        variance = (line.scale[:1] / self.users.scale[0]) ** 2
        move = Rescaling(np.sqrt(self._freedom * variance), _ROOT_PRIOR)
        factor = draw_rescaling(*given, move, width)
        self._covariance[d, d] += variance[0] * (factor**2 - 1)
        line.scale[:] *= factor

    def _draw_along(
        self, line: Side, direction: np.ndarray, moved: slice, relaxation: float
    ) -> None:
        before = line.deviation.copy()
        self._line_work.draw(line, relaxation, self._rng)
        step = direction[moved, None].astype(np.float32) * (line.deviation - before)[:, None]
        self._vectors[:, moved] += step
        self._slope[:, moved] -= np.einsum("kmdi,mdi->kdi", self._curvature[:, :, moved], step)

    def _draw_row(self, d: int, line: Side) -> None:
        """Draw domain d's row of Ω, and carry its vectors along.

        With d last, that row of the root is a Gaussian regression on the whitened vectors.
        """
        order = (np.arange(len(self._covariance)) + d + 1) % len(self._covariance)
        root = np.linalg.cholesky(self._freedom * self._covariance[order][:, order])
        white = np.linalg.inv(root).astype(np.float32) @ self._vectors[:, order]
        if len(root) > 1:
            self._draw_coefficient(d, line, root[-1], white)
        bent = np.einsum("kmi,mei->kei", self._curvature[:, :, d], white)
        precision = (white @ bent.mT).sum(axis=0) + np.eye(len(root))
        slope = np.einsum("kei,ki->e", white, self._slope[:, d]) - root[-1]
        step = self._gaussian(precision, slope)
        if self._accepts(SPARE_FREEDOM * np.log(abs(1 + step[-1] / root[-1, -1]))):
            root[-1] += step
            self._vectors[:, d] += step.astype(np.float32) @ white
            self._slope[:, d] -= step.astype(np.float32) @ bent
        self._covariance[order[:, None], order] = root @ root.T / self._freedom

    def _draw_coefficient(self, d: int, line: Side, row: np.ndarray, white: np.ndarray) -> None:
        """Draw one coefficient of that regression, while its residuals give way to the ratings.

        Otherwise a few precise ratings of each user would pin it.
        """
        e, work = self._rng.integers(len(row) - 1), self._line_work
        # With no slope and no noise, a draw shrinks a vector to the part that the ratings see.
        seen = white[:, e].copy()
        work.slope[:] = work.normals[:] = 0
        draw_members(
            line._replace(deviation=seen), work.slope, work.curvature, work.normals, work.give, 0.0
        )
        moved, pulled = white[:, e] - seen, seen / line.scale[:, None] ** 2
        bent = np.einsum("kmi,mi->ki", self._curvature[:, :, d], moved)
        precision = np.vdot(moved, bent) + np.vdot(pulled, seen) + 1
        slope = np.vdot(moved, self._slope[:, d]) + np.vdot(pulled, line.deviation) - row[e]
        step = self._rng.normal(slope / precision, precision**-0.5)
        row[e] += step
        white[:, -1] -= step / row[-1] * seen
        self._vectors[:, d] += step * moved
        self._slope[:, d] -= step * bent

    def _shift_biases(self) -> None:
        """Add to the intercepts what is taken from every user's biases."""
        domains, biases = self.domains, self._vectors[0]
        prior = np.linalg.inv(self._covariance) / self.users.scale[0] ** 2
        towards_centre = domains.intercept_precision * (
            domains.intercept_centre - domains.intercept
        )
        step = self._gaussian(
            biases.shape[1] * prior + np.diag(domains.intercept_precision),
            prior @ biases.sum(axis=1) + towards_centre,
        )
        domains.intercept[:] += step
        biases -= step[:, None]

    def _shift_factors(self) -> None:
        """Add to the users' mean what is taken from all their deviations."""
        users, factors = self.users, self._vectors[1:]
        pull = np.linalg.inv(self._covariance).sum(axis=0) / users.scale[1:, None] ** 2
        prior, gap = users.mean_precision[1:, 0], (users.mean_centre - users.mean)[1:, 0]
        precision = factors.shape[-1] * pull.sum(axis=1) + prior
        step = self._gaussian(
            np.diag(precision), np.vecdot(pull, factors.sum(axis=2)) + prior * gap
        )
        users.mean[1:, 0] += step
        factors -= step[:, None, None]

    def _draw_covariance(self) -> None:
        """Draw Ω given the vectors, by proposing from an inverse Wishart."""
        size, n_domains, n_users = self._vectors.shape
        freedoms = size * n_users - self._freedom - np.arange(n_domains)
        if freedoms.min() > 0:
            standardised = self._vectors / self.users.scale[:, None, None]
            scatter = np.linalg.cholesky((standardised @ standardised.mT).sum(axis=0))
            bartlett = np.tril(self._rng.standard_normal(scatter.shape), -1)
            bartlett += np.diag(self._rng.chisquare(freedoms) ** 0.5)
            root = np.linalg.solve(bartlett, scatter.T)
            if self._accepts(self._freedom * (self._covariance.trace() - (root**2).sum()) / 2):
                self._covariance = root.T @ root

    def _draw_scales(self) -> None:
        """Mix the factors, draw their scales given the vectors, then trade all scales against Ω."""
        white, scale, rng = self._whitened(), self.users.scale, self._rng
        mix_factors(white, self.items)
        root = np.linalg.cholesky(self._covariance).astype(np.float32)
        self._vectors[:] = root @ white.deviation.reshape(self._vectors.shape)

        squares = np.vecdot(white.deviation, white.deviation)
        proposed = np.sqrt(squares / rng.chisquare(white.deviation.shape[1], len(scale)))
        accepted = self._accepts(self._log_priors(proposed) - self._log_priors(scale))
        scale[accepted] = proposed[accepted]

        growth = rng.chisquare(self._freedom * len(root)) / self._freedom / self._covariance.trace()
        if self._accepts((self._log_priors(scale / growth**0.5) - self._log_priors(scale)).sum()):
            self._covariance *= growth
            scale /= growth**0.5

    def _whitened(self) -> Side:
        """The users, with their vectors in coordinates whose domains are independent."""
        inverse = np.linalg.inv(np.linalg.cholesky(self._covariance)).astype(np.float32)
        white = inverse @ self._vectors
        return self.users._replace(deviation=white.reshape(self.users.deviation.shape))

    def _log_priors(self, scale: np.ndarray) -> np.ndarray:
        tables = zip(np.log(scale), self.users.scale_prior, strict=True)
        return np.array([np.interp(at, GRID, table, -np.inf, -np.inf) for at, table in tables])

    def _gaussian(self, precision: np.ndarray, slope: np.ndarray) -> np.ndarray:
        noise = np.linalg.cholesky(precision) @ self._rng.standard_normal(len(slope))
        return np.linalg.solve(precision, slope + noise)

    def _accepts(self, log_ratio: np.ndarray | float) -> np.ndarray:
        return log_ratio > -self._rng.standard_exponential(np.shape(log_ratio))
