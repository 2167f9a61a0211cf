"""Training rows in parts, and the PCA of all the parts or of all but one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from monitor.arrays import Array, Mask, sample, squared_lengths
from monitor.config.model import ModelConfig, Solver
from monitor.errors import InputError
from monitor.pca import solvers
from monitor.pca.kernel import KernelMap, PreImage, default_gamma
from monitor.pca.moments import Moments
from monitor.pca.outliers import sample_size, screen_outliers
from monitor.pca.pca import Pca
from monitor.pca.subset import Subset
from monitor.pca.threads import at_once, side_by_side

KERNEL_ROWS = 20_000


class Training:
    """Reads the rows once. With the covariance solver, every later fit costs only an eigendecomposition.

    `parts` are the rows in memory. If they are only a sample, `stream` yields all the rows in blocks, each with the
    index of its part. `named` marks the columns that have a unit of their own, unlike those of a vector.
    """

    def __init__(
        self,
        parts: Sequence[Subset],
        named: Mask,
        recipe: ModelConfig,
        stream: Iterable[tuple[int, Array]] | None = None,
    ) -> None:
        self.recipe = recipe
        self.standardised = named if recipe.scale == "auto" else np.full(len(named), recipe.scale == "standard")
        size, wanted = sum(map(len, parts)), sample_size(len(named))
        self.glimpse = reduce(add, (part.sample(-(-wanted * len(part) // size)) for part in parts)).array()
        self.solver = recipe.solver
        if self.solver == "auto":
            from_sums = stream is not None or recipe.kernel == "rbf"
            self.solver = "covariance" if from_sums else solvers.exact_solver(size, len(named))
        self.screen = screen_outliers(self.glimpse)
        self.wild_cells = np.zeros(len(named), dtype=int)  # wild rows, by the column that is furthest out
        self.parts = [self._tame(part, count=stream is None) for part in parts]
        origin = self._origin()
        self._sums = [Moments.empty(origin, self._from_sums(self.solver)) for _ in parts]
        streamed = ((index, self._tame(Subset.of(rows), count=True)) for index, rows in stream or ())
        for index, part in enumerate(self.parts) if stream is None else streamed:
            for rows in part.blocks():
                self._sums[index].add(rows)
        self.total = reduce(add, self._sums)
        self.varying = self.total.deviation > 8 * np.finfo(float).eps * np.abs(self.total.mean)
        self.constant = ~self.varying & (named | self.standardised)
        if not self.varying.any():
            apart = f", apart from {wild:,} wild rows" if (wild := self.wild_cells.sum()) else ""
            raise InputError(f"the training rows have no variance: every column holds one value{apart}")

    def _from_sums(self, solver: Solver) -> bool:
        return solver == "covariance" and self.recipe.kernel == "linear"

    def _tame(self, part: Subset, count: bool) -> Subset:
        if not (self.recipe.robust and len(part)):
            return part
        wild = np.concatenate([self.screen.wild(rows) for rows in part.blocks()])
        for rows in part.where(wild).blocks() if count else ():
            np.add.at(self.wild_cells, self.screen.offsets(rows).argmax(axis=1), 1)
        return part.where(~wild)

    def _origin(self) -> Array:
        """A point near the mean; the mean itself if cells are missing, since they count as the origin."""
        sums = Moments.empty(self.screen.median.astype(float), products=False)
        whole = reduce(add, self.parts)
        if any(np.isnan(rows.sum()) for rows in whole.blocks()):
            for rows in whole.blocks():
                sums.add(rows)
        return sums.origin + sums.total / np.maximum(sums.observed, 1)

    def rows(self, without: int | None = None, limit: int | None = None) -> Array:
        """The rows in memory, less the wild ones, or a seeded sample of them."""
        parts = [part for index, part in enumerate(self.parts) if index != without]
        size = max(sum(map(len, parts)), 1)
        samples = (part.sample((limit or size) * len(part) // size, self.recipe.seed) for part in parts)
        return reduce(add, samples).array()

    @property
    def fewest_rows(self) -> int:
        """The rows in memory that are left when the largest part is held out."""
        return sum(sorted(map(len, self.parts))[:-1])

    def sums(self, without: int | None) -> Moments:
        if without is None:
            return self.total
        return reduce(add, (sums for index, sums in enumerate(self._sums) if index != without))

    @cached_property
    def exact(self) -> Pca:
        """The fit with the whole spectrum, from which to choose k."""
        return self._fit(1, None, self._exact_solver)

    @property
    def _exact_solver(self) -> Solver:
        return "full" if self.solver in solvers.TRUNCATED else self.solver

    def exact_without(self, part: int) -> Pca:
        return self._fit(1, part, self._exact_solver)

    def fit(self, k: int) -> Pca:
        known = self.solver not in solvers.TRUNCATED and k <= len(self.exact.axes)
        pca = replace(self.exact, k=k) if known else self._fit(k, None, self.solver)
        solvers.pin_signs(pca.axes)
        if pca.kernel is None:
            return pca
        rows = self.rows(limit=KERNEL_ROWS)
        return replace(pca, preimage=PreImage.learn(pca.scores(rows), pca.scaled(rows), self.recipe.landmarks))

    def fit_without(self, part: int, k: int) -> Pca:
        """The last use of that part's fit, which is then forgotten."""
        pca = self._fit(k, part, self.solver)
        if self._from_sums(self.solver):
            self._all_at_once.pop(part, None)
        return pca

    def _preparation(self, sums: Moments) -> Pca:
        """A model that centres and scales, and has no axes yet."""
        # Every fit takes the scale of all the rows, so that held-out errors are in the units of the final model.
        scale = np.where(self.standardised & self.varying, self.total.deviation, 1.0)
        variance = float((sums.scatter / scale**2)[self.varying].sum()) / max(sums.count - 1, 1)
        return Pca(sums.mean, scale, self.constant, np.empty((0, len(scale))), np.empty(0), variance, 0)

    @cached_property
    def _gamma(self) -> float:
        return self.recipe.gamma or default_gamma(self._preparation(self.total).scaled(self.rows(limit=4096)))

    def _fit(self, k: int, without: int | None, solver: Solver) -> Pca:
        if self._from_sums(solver) and without in self._all_at_once:
            return replace(self._all_at_once[without], k=k)
        return self._solve(k, without, solver)

    @cached_property
    def _all_at_once(self) -> dict[int | None, Pca]:
        """Every fit from the sums, which serves any k. Empty unless they can be made side by side."""
        width = len(self.varying)
        if at_once(width) == 1:
            return {}
        left_out = [None, *range(len(self.parts))]
        fits = side_by_side(lambda without: self._solve(1, without, "covariance"), left_out, width)
        return dict(zip(left_out, fits, strict=True))

    def _solve(self, k: int, without: int | None, solver: Solver) -> Pca:
        sums = self.sums(without)
        pca = replace(self._preparation(sums), k=k)
        if self.recipe.kernel == "rbf":
            pca = self._fit_kernel(pca, pca.scaled(self.rows(without, KERNEL_ROWS)), solver)
            if without is None and pca.total_variance < 1e-12:
                raise InputError(f"with a `gamma` of {self._gamma:g} the kernel cannot tell the rows apart; raise it")
            return pca
        if self._from_sums(solver):
            covariance = sums.covariance(pca.scale)
            if not self.varying.all():
                covariance = covariance[np.ix_(self.varying, self.varying)]
            spectrum = solvers.decompose(covariance)
        else:
            spectrum = solvers.solve(pca.scaled(self.rows(without))[:, self.varying], solver, k + 1, self.recipe.seed)
        eigenvalues, axes = solvers.widen(spectrum, self.varying)
        return replace(pca, eigenvalues=eigenvalues, axes=axes)

    def _fit_kernel(self, pca: Pca, scaled: Array, solver: Solver) -> Pca:
        # Each fit draws its own landmarks: a held-out row that was also a landmark would have no error outside them.
        kernel = KernelMap.learn(scaled, sample(scaled, self.recipe.landmarks, self.recipe.seed), self._gamma)
        mapped = kernel.apply(scaled)[0]
        eigenvalues, axes = solvers.solve(mapped, solver, pca.k + 1, self.recipe.seed)
        variance = float(squared_lengths(mapped).sum()) / max(len(mapped) - 1, 1)
        return replace(pca, kernel=kernel, eigenvalues=eigenvalues, axes=axes, total_variance=variance)
