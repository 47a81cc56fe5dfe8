"""One gene in one group, with its donors sorted into classes: genotypes, or conditions."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.dataset as ds

from varqtl.analyses.compare.spec import COMPARE, UNITS
from varqtl.arrays import FloatArray, IntArray
from varqtl.errors import InputError
from varqtl.gene_results import find_gene
from varqtl.plotting import style
from varqtl.plotting.chosen_variant import ChosenVariant, find_variant
from varqtl.plotting.sources import differences, has_fits, leads
from varqtl.results import Results, while_current
from varqtl.scan.genotypes import Stretch
from varqtl.scan.opened import Gene, ScanGroup
from varqtl.scan.store import Group
from varqtl.stats.model import build_design, fit_genes
from varqtl.stats.regression.contrasts import Contrast, less_covariates
from varqtl.stats.regression.prepared import PreparedTrait, prepare_trait
from varqtl.stats.regression.single_variant import effect_of, filled
from varqtl.stats.traits.conditions import (
    compared_counts,
    compared_spreads,
    scaled_means,
    scaled_spreads,
)
from varqtl.stats.traits.expression import Expression
from varqtl.stats.traits.kinds import KINDS
from varqtl.stats.traits.records import Records, field

# Any eQTL moves the variance too, so a variance hit says least about a gene.
_PREFERENCE = {"dispersion": 0, "mean": 1, "phenotype": 1, "variance": 2}
_LONGEST_ALLELE = 4


class Classes(NamedTuple):
    kind: str  # what sets the classes apart, for an axis label
    names: list[str]
    colours: list[str]
    codes: IntArray  # each donor's class, or −1

    @classmethod
    def of_genotypes(cls, ref: str, alt: str, dosage: FloatArray) -> "Classes":
        if not (ref and alt) or max(len(ref), len(alt)) > _LONGEST_ALLELE:
            ref, alt = "REF", "ALT"
        names = [style.literal(f"{a}/{b}") for a, b in ((ref, ref), (ref, alt), (alt, alt))]
        codes = np.nan_to_num(np.rint(dosage), nan=-1).astype(int)
        return cls("Genotype", names, list(style.GENOTYPE_COLOURS), codes)


class DonorValues(NamedTuple):
    values: FloatArray
    errors: FloatArray  # standard errors; NaN where the method has none
    weights: FloatArray


class Pool(NamedTuple):
    """The cells of one class, and the model fitted to them all together."""

    name: str
    colour: str
    counts: IntArray
    sizes: FloatArray  # relative to the group's median cell
    mu: float
    phi: float
    pi: float


@dataclass(frozen=True, eq=False)
class GeneView:
    """`lead` is the gene's row of the QTL table and `difference` of a comparison, or None."""

    results: Results
    gene_id: str
    symbol: str | None
    group: str
    lead: Any = None
    difference: Any = None
    chosen: ChosenVariant | None = None  # It has then taken the place of the variant in `lead`.

    @property
    def name(self) -> str:
        """The gene and its group, for a title."""
        name = style.literal(self.symbol or self.gene_id)
        return name if self.group == "all" else f"{name} in {style.literal(self.group)}"

    @cached_property
    def gene(self) -> Gene:
        genes = self.results.scan.genes
        return Gene(*genes[genes["gene_id"] == self.gene_id].iloc[0])

    @cached_property
    def nominal(self) -> pd.DataFrame:
        return self.results.nominal(self.group, self.gene_id)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        own = (ds.field("gene_id") == self.gene_id) & (ds.field("group") == self.group)
        return differences(self.results, own & (ds.field("level") == self.difference.level))

    @cached_property
    def _donors(self) -> ScanGroup:
        return self.results.scan.group(self.group)

    @cached_property
    def _cells(self) -> Group:
        return self.results.store.group(self.group)

    @cached_property
    def _stretch(self) -> Stretch:
        return self.results.scan.stretch([self.gene])

    @cached_property
    def dosages(self) -> FloatArray:
        """The variant's, in all the scan's genotyped donors."""
        if self.chosen:
            return self.chosen.dosages
        return self._stretch.dosages[self._stretch.row_of(self.lead.variant)].astype(float)

    @property
    def _dosage(self) -> FloatArray:
        return self.dosages[self._donors.columns]

    def _prepared(self, trait: str) -> tuple[Records, PreparedTrait | str]:
        records = self.results.scan.records(self.gene)[self._donors.units]
        adjustment = self._donors.adjustments[trait].in_fold(self.gene.fold)
        return records, prepare_trait(records, KINDS[trait], adjustment)

    def statistics(self, trait: str) -> pd.DataFrame:
        """Return the variant's rows of the scan; or its test of a trait, if the scan has none."""
        rows = self.nominal[self.nominal["variant"] == self.lead.variant]
        if rows.empty and (effect := effect_of(self._prepared(trait)[1], self._dosage)):
            return pd.DataFrame([effect]).assign(trait=trait)
        return rows

    def linkage(self) -> pd.Series:
        """Return the r² of each variant in the window with the lead variant."""
        dosages = np.vstack([self._stretch.dosages[:, self._donors.columns], self._dosage])
        called = np.maximum(np.isfinite(dosages).sum(axis=1, keepdims=True), 1)
        centred = np.nan_to_num(dosages - np.nansum(dosages, axis=1, keepdims=True) / called)
        centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)
        r = centred[:-1] @ centred[-1]
        return pd.Series(r**2, self._stretch.variants["variant"].to_pylist())

    @cached_property
    def classes(self) -> Classes:
        if self.lead is not None:
            return Classes.of_genotypes(self.lead.ref, self.lead.alt, self._dosage)
        usable = self.units["usable"].to_numpy()
        if self.difference is None:
            conditions = self.units.get("condition", pd.Series("all donors", self.units.index))
            codes, levels = pd.factorize(conditions, sort=True)
        else:
            step = self.results.folder.require("compare")
            levels = pd.Index([step["reference"], self.difference.level])
            codes = levels.get_indexer(self.units["condition"])
            lost = [
                each["donor"] for each in step["dropped"]["donors"] if each["group"] == self.group
            ]
            usable = usable & ~self.units["donor"].isin(lost).to_numpy()
        colours = [style.PALETTE[index % len(style.PALETTE)] for index in range(len(levels))]
        kind = "Condition" if "condition" in self.units else ""
        names = [style.literal(level) for level in levels]
        return Classes(kind, names, colours, np.where(usable, codes, -1))

    @property
    def units(self) -> pd.DataFrame:
        return self.results.store.units.iloc[self._cells.units]

    @cached_property
    def _expression(self) -> Expression:
        store = self.results.store
        gene = store.genes[store.genes["gene_id"] == self.gene_id].iloc[0]
        return next(store.expression(gene["partition"], gene["row"], [self._cells]))

    def donor_values(self, trait: str) -> DonorValues:
        """Return a trait as it was tested, less the covariates' share; or else as it was fitted."""
        if self.lead is None:
            return self._compared_values(trait) if self.difference else self._fitted_values(trait)
        records, tested = self._prepared(trait)
        shown = DonorValues(*np.full((3, len(records)), np.nan))
        if not isinstance(tested, str):
            shown.values[tested.used] = tested.as_tested(filled(self._dosage))
            shown.weights[tested.used] = tested.null.whitening.roots**2
            if (noise := field(records, f"{trait}_noise")) is not None:
                shown.errors[:] = np.sqrt(noise)
        return shown

    def _compared_values(self, trait: str) -> DonorValues:
        units, scales, design = self._compared_units()
        treated, spread = self.classes.codes[units] == 1, KINDS[trait].of_spread
        if spread:
            records = scaled_spreads(compared_spreads(self._expression, units, treated), scales)
        else:
            records = scaled_means(compared_counts(self._expression, units), treated, scales)
        name = trait if spread else "size"
        values, noise = (records[each][0].astype(float) for each in (name, f"{name}_noise"))
        if design.shape[1] > 2:
            donors = pd.factorize(self.units["donor"].iloc[units])[0]
            values = less_covariates(Contrast.of(donors, treated, design[:, :-1]), values, noise)
        shown = DonorValues(*np.tile([[np.nan], [np.nan], [1]], len(self.units)))
        shown.values[units], shown.errors[units] = values, noise**0.5
        if spread:  # Units with few molecules say next to nothing of it.
            shown.weights[units] = 1 / noise
        return shown

    def _compared_units(self) -> tuple[IntArray, FloatArray, FloatArray]:
        """Return the units of the comparison, the factors of their sizes, and its design."""
        folder, own = self.results.folder, (self.group, self.difference.level)
        entries = folder.require(COMPARE.name)["comparisons"]
        if not any(
            (e["group"], e["level"]) == own and (e["scale"] or e["adjusted"]) for e in entries
        ):
            units = np.flatnonzero(self.classes.codes >= 0)
            return units, np.ones(len(units)), np.empty((len(units), 0))
        rows = pd.read_parquet(folder.home(COMPARE.name) / COMPARE.directory / UNITS)
        rows = rows[(rows["group"] == own[0]) & (rows["level"] == own[1])]
        return rows["unit"].to_numpy(), rows["scale"].fillna(1).to_numpy(), np.stack(rows["design"])

    @cached_property
    def _fits(self) -> pd.DataFrame:
        return self.results.fits(self.group, self.gene_id)

    def _fitted_values(self, trait: str) -> DonorValues:
        depth = self.units["median_depth"].median()
        scale = depth ** {"mean": 1, "variance": 2, "dispersion": 0}[trait]
        values, errors = (scale * self._fits[c].to_numpy(float) for c in (trait, f"{trait}_se"))
        return DonorValues(values, errors, self._fits["n_cells"].to_numpy(float))

    @cached_property
    def pools(self) -> list[Pool]:
        """Fit each class's cells together: one donor has too few to show a distribution's shape."""
        cells, classes, gene = self._cells, self.classes, self._expression
        sizes, sparse = gene.design.effective_size_factors(gene.betas[0]), gene.counts
        sizes = sizes / np.median(sizes)
        counts = np.zeros(len(sizes), np.int32)
        counts[sparse.cells] = sparse.counts
        codes = classes.codes
        if self.lead is not None:
            codes = np.full(len(cells.usable), -1)
            codes[self._donors.units - cells.units.start] = classes.codes
        codes = np.repeat(codes, np.diff(cells.offsets))
        pools = []
        for code in np.unique(codes[codes >= 0]):
            own = counts[codes == code], sizes[codes == code]
            fit = _fit_together(*own, gene.model)
            pools.append(Pool(classes.names[code], classes.colours[code], *own, *fit))
        return pools


def _fit_together(counts: IntArray, sizes: FloatArray, model: str) -> list[float]:
    """Return μ, φ and π of cells taken as one donor's; all 0 where they hold no molecule."""
    design = build_design(np.array([0, len(sizes)]), sizes, [], min_cells=1)
    cells = np.flatnonzero(counts)
    fits = fit_genes(design, np.array([0, len(cells)]), cells, counts[cells], model=model)
    return [float(np.nan_to_num(each[0, 0])) for each in (fits.mu, fits.phi, fits.pi)]


@while_current
def view_of(
    results: Results, gene: str, group: str | None, trait: str | None, variant: str | None = None
) -> GeneView:
    """Return a gene at `variant`, or at the lead of `trait` in `group`: by default its best."""
    view = _at_lead(results, gene, group, trait)
    if variant is None:
        return view
    results.folder.require("map")
    results.folder.require_donors()
    if view.lead is None:
        raise InputError(
            f"{results.name}: {gene} was not tested in {view.group}, and its status in qtls.tsv "
            "says why. Leave out --variant to see its fits."
        )
    chosen = find_variant(results, view.gene, variant)
    rows = results.nominal(group, view.gene_id, trait)
    rows = rows[rows["variant"] == chosen.site["variant"]].nlargest(1, "neg_log_pvalue")
    height = np.nan
    for best in rows.itertuples():
        view, height = _at_lead(results, gene, best.group, best.trait), best.neg_log_pvalue
    dosages = chosen.dosages[results.scan.group(view.group).columns]
    if np.isnan(dosages).all():
        raise InputError(
            f"{results.name}: no donor of {view.group} has a call of {variant}. Name another."
        )
    lead = view.lead._replace(**chosen.site, af=np.nanmean(dosages) / 2, neg_log_pvalue=height)
    return dataclasses.replace(view, lead=lead, chosen=chosen)


def _at_lead(results: Results, gene: str, group: str | None, trait: str | None) -> GeneView:
    gene_id, symbol = identify(results, gene)
    if results.folder.finished("compare"):
        rows = differences(results, ds.field("gene_id") == gene_id)
        for kind, name in (("trait", trait), ("group", group)):
            if name is not None:
                rows = rows[rows[kind] == results.choose(kind, name, list(rows[kind].unique()))]
        for best in rows.dropna(subset="pvalue").nsmallest(1, "pvalue").itertuples():
            return GeneView(results, gene_id, symbol, best.group, difference=best)
    elif trait is not None or results.folder.finished("map"):
        rows = leads(results, None, group, trait, ds.field("gene_id") == gene_id)
        is_hit = rows["qvalue"] <= results.folder.require("map")["options"]["fdr"]
        rows["turn"] = rows["trait"].map(_PREFERENCE).where(is_hit)
        for lead in rows.sort_values(["turn", "p_beta"]).itertuples():
            return GeneView(results, gene_id, symbol, lead.group, lead)
        if not has_fits(results):
            raise InputError(
                f"{results.name}: no variant was tested for {gene}, so there is nothing to draw. "
                "Its status in qtls.tsv says why."
            )
    cells = results.store.units.groupby("group")["n_cells"].sum()
    group = cells.idxmax() if group is None else results.choose("group", group, list(cells.index))
    return GeneView(results, gene_id, symbol, group)


def identify(results: Results, name: str) -> tuple[str, str | None]:
    """Return the id and symbol of the gene that has this id or, failing that, this symbol."""
    # The annotation knows symbols that the counts may not, and a scan may hold only some genes.
    tables = [results.scan.genes] if results.folder.finished("map") else []
    tables += [results.store.genes] if has_fits(results) else []
    genes = pd.concat(each[["gene_id", "symbol"]].astype(object) for each in tables)
    return find_gene(genes.reset_index(drop=True), name, results.name)
