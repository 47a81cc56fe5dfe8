"""Covariates, whitening, null models and single variants."""
