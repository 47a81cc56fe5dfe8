"""Look for an eQTL that could have changed cells' labels, and not the cells."""

import numpy as np

from varqtl.arrays import FloatArray
from varqtl.scan.opened import Gene, Scan
from varqtl.stats.regression.prepared import prepare_trait
from varqtl.stats.regression.single_variant import effect_of
from varqtl.stats.traits.kinds import MEAN
from varqtl.wording import Record

_REACH = 1_000_000
_FOLD, _LEVEL = 2, 1e-4
# A group's rate is drawn toward the gene's average by so many molecules.
_PRIOR_MOLECULES = 5


def marker_gene(scan: Scan, row: Record, names: list[str], dosage: FloatArray) -> str | None:
    """Return the nearby gene with the clearest eQTL that makes cells look as the effect says.

    `names` are the groups of the row's condition, and `dosage` is of all genotyped donors.
    """
    genes = scan.genes[scan.genes["chromosome"] == row["chromosome"]]
    near = genes[(genes["tss"] - row["position"]).abs() <= max(_REACH, scan.plan["window"])]
    groups, own = [scan.store.group(name) for name in names], names.index(row["group"])
    depths = np.array([scan.store.size_factors[group.cells].sum() for group in groups])
    found: dict[str, float] = {}
    for gene in (Gene(*each) for each in near.itertuples(index=False)):
        records = scan.records(gene)
        molecules = np.array([np.nansum(records["molecules"][group.units]) for group in groups])
        expected = depths * molecules.sum() / depths.sum()
        rates = (molecules + _PRIOR_MOLECULES) / (expected + _PRIOR_MOLECULES)
        # Labels that follow a gene can hide its eQTL in one group.
        for group in (scan.group(names[each]) for each in sorted({own, int(molecules.argmax())})):
            if group.status is None:
                adjustment = group.adjustments[MEAN.name].in_fold(gene.fold)
                null = prepare_trait(records[group.units], MEAN, adjustment)
                if (effect := effect_of(null, dosage[group.columns])) and effect.pvalue <= _LEVEL:
                    folds = (rates[own] / rates) ** np.sign(effect.beta * row["beta"])
                    if folds.max() >= _FOLD:
                        found[gene.gene_id] = min(effect.pvalue, found.get(gene.gene_id, 1))
    return min(found, key=found.__getitem__, default=None)
