"""susieR, coloc and mashr, as independent checks. VARQTL_RSCRIPT names an Rscript with them."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

RSCRIPT = os.environ.get("VARQTL_RSCRIPT")

_SUSIE = """
for (i in seq_len(number())) {
  shape <- number(2)
  X <- matrix(number(shape[1] * shape[2]), shape[1]); y <- number(shape[1])
  time <- system.time(fit <- susieR::susie(X, y / sd(y)), gcFirst = FALSE)
  writeBin(c(time[[1]] + time[[2]], fit$pip), out)
}
"""
_COLOC = """
for (i in seq_len(number())) {
  n <- number(); bf <- number(n); beta <- number(n); se <- number(n); prior <- number()
  gwas <- coloc:::approx.bf.estimates(beta / se, se^2, "quant", sdY = prior / 0.15)$lABF
  names(bf) <- names(gwas) <- paste0("v", seq_len(n))
  found <- coloc::coloc.bf_bf(bf, gwas, trim_by_posterior = FALSE)$summary
  writeBin(unlist(found[, paste0("PP.H", 0:4, ".abf"), with = FALSE], use.names = FALSE), out)
}
"""


def in_r(program, numbers):
    with tempfile.TemporaryDirectory() as folder:
        np.concatenate([np.ravel(each) for each in numbers], dtype=float).tofile(f"{folder}/in")
        Path(folder, "run.R").write_text(
            "input <- file('in', 'rb'); out <- file('out', 'wb')\n"
            f"number <- function(n = 1) readBin(input, 'double', n)\n{program}\nclose(out)\n"
        )
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        subprocess.run(
            [RSCRIPT, "run.R"], cwd=folder, env=one_thread, check=True, capture_output=True
        )
        return np.fromfile(f"{folder}/out")


def has_package(name):
    return bool(RSCRIPT and in_r(f"writeBin(1 * requireNamespace('{name}'), out)", [0])[0])


def _as_sample(units, residuals, n):
    """Return n centred rows with the same products, since susieR counts rows as the sample size."""
    data = np.vstack([units, residuals]).T
    vectors = np.linalg.eigh(data @ data.T)[1]
    rows = vectors[:, -(n - 1) :].T @ data
    return np.linalg.qr(np.column_stack([np.ones(n), np.eye(n, n - 1)]))[0][:, 1:] @ rows


def susie_in_r(windows):
    """Return susieR's PIPs and its CPU seconds, for windows of (units, residuals, n)."""
    numbers = [len(windows)]
    for units, residuals, n in windows:
        numbers += [[n, len(units)], _as_sample(units, residuals, n).T]
    ends = np.cumsum([len(units) + 1 for units, *_ in windows])
    found = np.split(in_r("loadNamespace('susieR')" + _SUSIE, numbers), ends[:-1])
    return [each[1:] for each in found], np.array([each[0] for each in found])


def coloc_in_r(pairs):
    """Return coloc's H0 to H4, for pairs of (a signal's ln BF, GWAS beta, se, prior SD)."""
    numbers = [len(pairs), *(part for pair in pairs for part in (len(pair[0]), *pair))]
    return in_r(_COLOC, numbers).reshape(-1, 5)
