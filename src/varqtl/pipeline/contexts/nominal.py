"""Write one part's statistics and leads for a context: a run of genes, in every contrast."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from varqtl.association.interactions import prepare_interaction
from varqtl.association.prepared import PreparedTrait
from varqtl.association.scan import WindowTest
from varqtl.association.variants import Panel
from varqtl.pipeline.scan.nominal import NominalRows, outcome
from varqtl.pipeline.scan.windows import panels, window_of
from varqtl.results import tables
from varqtl.results.atomic import Parts
from varqtl.results.contexts import Context
from varqtl.results.genotypes import Stretch
from varqtl.results.scan import Gene
from varqtl.results.steps.contexts import INTERACTION_NOMINAL, INTERACTIONS
from varqtl.seeds import generator
from varqtl.traits.kinds import KINDS
from varqtl.traits.records import Records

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
    records = (context.records(gene) if records is None else records)[context.columns(index)]
    adjustment, modifier = context.adjustment(index, trait), context.modifier(index)
    rows = list(given)
    if modifier is not None:
        if rows:
            adjustment = adjustment.given(window.dosages_of(rows) * modifier)
        lead = context.main_leads.get((context.contrasts[index].group, gene.gene_id, trait))
        if lead:
            rows.append(stretch.row_of(lead))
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
        context, scan = self.context, self.context.scan
        genes, name = scan.parts[part], context.plan["name"]
        stretch, records, leads = scan.stretch(genes), [context.records(g) for g in genes], []
        tested = {index: context.contrasts[index] for index in context.tested}
        with tables.parquet_writer(INTERACTION_NOMINAL, self.nominal.part(part)) as write:
            nominal = NominalRows(stretch, write, INTERACTION_NOMINAL)
            for group, panel in panels(scan, stretch, {each.group for each in tested.values()}):
                tests = [
                    (index, each.level, trait)
                    for index, each in tested.items()
                    for trait in context.plan["traits"]
                    if each.group == group.name
                ]
                for gene, own in zip(genes, records, strict=True):
                    window = window_of(scan, stretch, panel, gene)
                    for index, level, trait in tests:
                        key = {"context": name, "level": level, "group": group.name}
                        key |= {"gene_id": gene.gene_id, "trait": trait}
                        prepared = prepare(context, index, gene, trait, stretch, window, (), own)
                        rng = generator(
                            self.seed, gene.gene_id, group.name, trait, name, level or ""
                        )
                        result = self.test.scan(prepared, window, rng)
                        leads.append(key | outcome(result, prepared, stretch, gene))
                        if not isinstance(result, str):
                            nominal.add(key, result)
            nominal.flush()
        tables.write_parquet(tables.from_rows(INTERACTIONS, leads), self.leads.part(part))
