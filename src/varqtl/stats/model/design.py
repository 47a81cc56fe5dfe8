"""The cells of one group: donors, size factors and confounders, prepared once for all genes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import linalg

from varqtl.arrays import BoolArray, FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.stats.model.border import fill_factors
from varqtl.stats.model.columns import Columns, add_combinations, categorical_block, numeric_block
from varqtl.stats.model.counts import read_only
from varqtl.stats.model.layout import Layout, Level

# Setting a design up takes dense matrices of this order, and so can a gene, if all batches meet.
MAX_IDENTIFIED_TERMS = 2000


@dataclass(frozen=True)
class Confounder:
    """A column of the cells: integer codes into `levels`, or numbers if `levels` is None."""

    name: str
    values: np.ndarray
    levels: tuple[str, ...] | None


@dataclass(frozen=True, eq=False)
class Design:
    """One group's cells, sorted by donor. It never changes, so threads can share it."""

    offsets: IntArray
    size_factors: FloatArray
    terms: list[tuple[str, str | None]]  # (confounder, level): the columns of beta
    identified: BoolArray  # per term: whether anything within donors informs it
    donor_covariates: dict[str, FloatArray]  # (donors, k): what cannot be told from donor
    fitted: BoolArray  # per donor: has enough cells
    columns: Columns = field(repr=False)
    units: FloatArray = field(repr=False)  # per column: the user's units in one of ours

    @cached_property
    def coarse(self) -> Level:
        """The strata of the categorical confounders, in a design that leaves the others out."""
        return Level.coarse(self.offsets, self.size_factors, self.columns)

    @cached_property
    def exact(self) -> Level:
        """The strata of all confounders."""
        if self.columns.categorical.all():
            return self.coarse
        return Level.by_cell(self.offsets, self.size_factors, self.columns)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.columns, self.offsets, self.size_factors, self.fitted)

    def factors(self, beta: FloatArray) -> FloatArray:
        """Return exp(x'β), with x centred, for each of the `exact` strata. NaN counts as 0."""
        effects = beta[self.identified] * self.units
        effects[np.isnan(effects)] = 0.0
        factors = np.empty((1, self.exact.strata.first[-1]))
        fill_factors(np.zeros(1, np.int64), self.exact.rows, effects[None], factors)
        return factors[0] * np.exp(-(self.columns.centre @ effects))

    def effective_size_factors(self, beta: FloatArray) -> FloatArray:
        """Return s = R exp(x'β) per cell, with x centred, for one gene's β. NaN counts as 0."""
        if not self.identified.any():
            return self.size_factors
        return self.size_factors * self.factors(beta).take(self.exact.strata.labels)

    def shared_errors(self) -> FloatArray:
        """Return L (donors, r) with L L' = X̄ (Xw'Xw)⁺ X̄', in orthogonal columns, largest first.

        X̄ holds the donors' means of the centred design. With σ² the variance of one cell on the
        ln scale, σ² L L' is the covariance that the error of β puts on the donors' ln means.
        """
        if not self.identified.any():
            return np.zeros((len(self.offsets) - 1, 0))
        # With Q spanning the aliased directions, (Xw'Xw)⁺ is (Xw'Xw + c QQ')⁻¹ outside them.
        gram, aliased = self.columns.gram.toarray(), np.linalg.qr(self.columns.aliased.toarray())[0]
        means = self.columns.means.toarray() - self.columns.centre
        means -= means @ aliased @ aliased.T
        root = np.linalg.cholesky(gram + gram.diagonal().mean() * aliased @ aliased.T)
        errors = linalg.solve_triangular(root, means.T, lower=True).T
        if len(errors) < len(root):
            squares, directions = np.linalg.eigh(errors @ errors.T)
            errors = directions * np.sqrt(np.abs(squares))
        else:
            squares, directions = np.linalg.eigh(errors.T @ errors)
            errors = errors @ directions
        rounding = max(1e-13 * squares[-1], 1e-18 / root.diagonal().min() ** 2)
        return errors[:, np.flatnonzero(squares > rounding)[::-1]]


def _check_size(confounders: Sequence[Confounder], widths: IntArray) -> None:
    if widths.sum() > MAX_IDENTIFIED_TERMS:
        raise InputError(
            f"The confounders have {widths.sum():,} terms that vary within donors, and a fit can "
            f"take {MAX_IDENTIFIED_TERMS:,}. The most, {widths.max():,}, come from "
            f"'{confounders[int(widths.argmax())].name}'. Leave it out, or merge its levels."
        )


def build_design(
    offsets: IntArray,
    size_factors: FloatArray,
    confounders: Sequence[Confounder] = (),
    *,
    min_cells: int = 10,
) -> Design:
    """Prepare a group in which donor i holds the cells offsets[i]:offsets[i + 1].

    Donors with under `min_cells` cells are not fitted, and play no part in centring the
    confounders or in deciding which terms are identified.
    """
    offsets, size_factors = read_only(offsets, np.int64), read_only(size_factors, np.float64)
    n_cells = np.diff(offsets)
    if offsets[0] != 0 or offsets[-1] != len(size_factors) or (n_cells <= 0).any():
        raise ValueError("offsets must rise strictly from 0 to the number of cells")
    if not (np.isfinite(size_factors) & (size_factors > 0)).all():
        raise ValueError("size factors must be positive and finite")
    fitted = n_cells >= min_cells
    donors = np.repeat(np.arange(len(fitted), dtype=np.int32), n_cells)
    blocks = [
        numeric_block(np.asarray(confounder.values, np.float64), donors, fitted)
        if confounder.levels is None
        else categorical_block(confounder.values, len(confounder.levels), donors, fitted)
        for confounder in confounders
    ]
    widths = np.array([block.identified.sum() for block in blocks], np.int64)
    _check_size(confounders, widths)
    columns = Columns.of([b for b in blocks if b.identified.any()], donors, fitted)
    owner = np.repeat(np.arange(len(blocks)), widths)
    alone = [block.covariates for block in blocks]
    covariates = add_combinations(alone, columns.gram, columns.means, owner, fitted)
    return Design(
        offsets=offsets,
        size_factors=size_factors,
        terms=[
            (confounder.name, level)
            for confounder in confounders
            for level in ((None,) if confounder.levels is None else confounder.levels)
        ],
        identified=np.concatenate([np.zeros(0, np.bool_), *(b.identified for b in blocks)]),
        donor_covariates={
            confounder.name: matrix
            for confounder, matrix in zip(confounders, covariates, strict=True)
            if matrix.shape[1]
        },
        fitted=fitted,
        columns=columns,
        units=np.repeat([block.unit for block in blocks], widths),
    )
