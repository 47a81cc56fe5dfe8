"""A context's traits, as the scan tests them: in every contrast."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from varqtl.association.interactions import at_one_genotype, prepare_interactions
from varqtl.association.prepared import PreparedTrait
from varqtl.pipeline.scan.nominal import Neighbours
from varqtl.pipeline.scan.rows import Key
from varqtl.results.contexts import Context
from varqtl.results.scan import Gene
from varqtl.results.steps.contexts import INTERACTION_NOMINAL, INTERACTIONS
from varqtl.traits.kinds import KINDS
from varqtl.traits.records import Records

# Levels and genotypes differ in noise by more than the weights know, so all are guarded.
_TRAITS = {
    name: dataclasses.replace(kind, guarded=True, flattens=False) for name, kind in KINDS.items()
}


@dataclass(frozen=True)
class ContextTraits:
    context: Context
    nominal, leads = INTERACTION_NOMINAL, INTERACTIONS

    @property
    def groups(self) -> set[str]:
        return {self.context.contrasts[index].group for index in self.context.tested}

    def records_of(self, genes: list[Gene]) -> Records:
        return self.context.records_of(genes)

    def prepare(self, genes: Neighbours) -> Iterator[tuple[Key, list[PreparedTrait | str]]]:
        context = self.context
        for index, trait in itertools.product(context.tested, context.plan["traits"]):
            if (contrast := context.contrasts[index]).group == genes.group.name:
                key = {"trait": trait, "context": context.plan["name"], "level": contrast.level}
                yield key, self.in_contrast(genes, index, trait)

    def in_contrast(
        self, genes: Neighbours, index: int, trait: str, given: Sequence[int] = ()
    ) -> list[PreparedTrait | str]:
        """Return the genes' null models in the contrast `index`.

        Variants in the rows `given` of the stretch join the covariates, with their interactions.
        """
        context, covariates = self.context, []
        records, modifier = genes.records[:, context.columns(index)].copy(), context.modifier(index)
        for gene, own, window in zip(genes.genes, records, genes.windows, strict=True):
            rows = [*window.dosages_of(list(given))] if given else []
            if modifier is not None:
                rows += [row * modifier for row in rows]
                if lead := context.main_leads.get((genes.group.name, gene.gene_id, trait)):
                    (dosage,) = window.dosages_of([genes.stretch.row_of(lead)])
                    if KINDS[trait].of_spread:
                        own[:] = at_one_genotype(own, dosage, modifier)
                    # Where genotype follows the context, dominance would pass for an interaction.
                    rows += [dosage**2, dosage]
            covariates.append(np.reshape(rows, (-1, len(own))))
        adjustment = context.adjustment(index, trait)
        return prepare_interactions(records, _TRAITS[trait], adjustment, modifier, covariates)
