"""Write one part's statistics and leads for a context: a run of genes, in every contrast."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from varqtl.association.interactions import at_one_genotype, prepare_interaction
from varqtl.association.prepared import PreparedTrait
from varqtl.association.scan import Job, WindowTest
from varqtl.association.variants import Panel
from varqtl.pipeline.scan.nominal import NominalRows, outcome
from varqtl.pipeline.scan.windows import panels, window_of
from varqtl.results import tables
from varqtl.results.atomic import Parts
from varqtl.results.contexts import Context
from varqtl.results.genotypes import Stretch
from varqtl.results.scan import Gene, ScanGroup
from varqtl.results.steps.contexts import INTERACTION_NOMINAL, INTERACTIONS, KEY
from varqtl.seeds import generator
from varqtl.traits.kinds import KINDS
from varqtl.traits.records import Records

_TESTS_AT_ONCE = 16
# Levels and genotypes differ in noise by more than the weights know, so all are guarded.
_TRAITS = {
    name: dataclasses.replace(kind, guarded=True, flattens=False) for name, kind in KINDS.items()
}


def prepare(
    context: Context,
    index: int,
    gene: Gene,
    trait: str,
    stretch: Stretch,
    window: Panel,
    given: Sequence[int] = (),
    records: Records | None = None,
) -> PreparedTrait | str:
    """Return the null model of a gene in the contrast `index`, as it is tested.

    The variants in the rows `given` of the stretch join the covariates, with their interactions.
    """
    records = (context.records_of([gene])[0] if records is None else records)[
        context.columns(index)
    ]
    adjustment, modifier = context.adjustment(index, trait), context.modifier(index)
    rows = list(given)
    if modifier is not None:
        if rows:
            adjustment = adjustment.given(window.dosages_of(rows) * modifier)
        lead = context.main_leads.get((context.contrasts[index].group, gene.gene_id, trait))
        if lead:
            rows.append(stretch.row_of(lead))
            if KINDS[trait].of_spread:
                records = at_one_genotype(records, window.dosages_of(rows[-1:])[0], modifier)
            # Where genotype follows the context, any dominance would pass for an interaction.
            adjustment = adjustment.given(window.dosages_of(rows[-1:]) ** 2)
    if rows:
        adjustment = adjustment.given(window.dosages_of(rows))
    return prepare_interaction(records, _TRAITS[trait], adjustment, modifier)


@dataclass(frozen=True)
class PartScanner:
    context: Context
    test: WindowTest
    seed: int
    nominal: Parts
    leads: Parts

    def __call__(self, part: int) -> None:
        """Write the part's nominal statistics and then, as the mark that it is done, its leads."""
        context, scan, leads = self.context, self.context.scan, []
        genes, groups = scan.parts[part], {context.contrasts[i].group for i in context.tested}
        stretch, records = scan.stretch(genes), context.records_of(genes)
        with tables.parquet_writer(INTERACTION_NOMINAL, self.nominal.part(part)) as write:
            nominal = NominalRows(stretch, write, INTERACTION_NOMINAL)
            for group, panel in panels(scan, stretch, groups):
                # With relatives, each whitening can be as large as a matrix of donors by donors.
                large = any(each.covariance.is_large for each in group.adjustments.values())
                tests = self._tests(genes, records, stretch, group, panel)
                while batch := list(itertools.islice(tests, 1 if large else _TESTS_AT_ONCE)):
                    results = self.test.scan_all([job for _, _, job in batch])
                    for (key, gene, job), result in zip(batch, list(results), strict=True):
                        leads.append(key | outcome(result, job.trait, stretch, gene))
                        if not isinstance(result, str):
                            nominal.add(key, result)
            nominal.flush()
        tables.write_parquet(tables.from_rows(INTERACTIONS, leads), self.leads.part(part))

    def _tests(
        self,
        genes: list[Gene],
        records: list[Records],
        stretch: Stretch,
        group: ScanGroup,
        panel: Panel,
    ) -> Iterator[tuple[dict[str, Any], Gene, Job]]:
        context, name = self.context, self.context.plan["name"]
        indices = [
            index for index in context.tested if context.contrasts[index].group == group.name
        ]
        for gene, own in zip(genes, records, strict=True):
            window = window_of(context.scan, stretch, panel, gene)
            for index, trait in itertools.product(indices, context.plan["traits"]):
                level = context.contrasts[index].level
                key = dict(zip(KEY, (name, level, group.name, gene.gene_id, trait), strict=True))
                prepared = prepare(context, index, gene, trait, stretch, window, (), own)
                rng = generator(self.seed, gene.gene_id, group.name, trait, name, level or "")
                yield key, gene, Job(prepared, window, rng)
