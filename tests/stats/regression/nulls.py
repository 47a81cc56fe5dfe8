"""Null models of one gene."""

from varqtl.stats.regression.null_model import fit_nulls


def fit_null(values, covariates, noise=None, *, biases=None, foreign=None, **options):
    noise, biases = (None if each is None else each[None] for each in (noise, biases))
    foreign = None if foreign is None else foreign[:, None]
    return fit_nulls(values[None], covariates, noise, biases=biases, foreign=foreign, **options)[0]
