"""Matching across files: donors to samples, and the builds of genes and genotypes."""

from collections.abc import Mapping, Sequence

from varqtl.errors import InputError
from varqtl.readers.donor_ids import unjoined
from varqtl.readers.donor_map import DonorMap
from varqtl.readers.files import examples
from varqtl.readers.genes import GeneLocations
from varqtl.readers.genome import CHROMOSOME_LENGTHS
from varqtl.readers.genotypes import Genotypes
from varqtl.readers.phenotypes import Phenotypes


def match_donors(
    donors: Sequence[str],
    genotypes: Genotypes,
    *,
    source: str,
    minimum: int,
    donor_map: DonorMap | None = None,
) -> dict[str, str]:
    """Return the sample of each donor that has one."""
    samples = genotypes.samples
    wanted = donor_map.samples if donor_map else {donor: donor for donor in donors}
    matched = _match(wanted, {sample: sample for sample in samples})
    # One rule serves all donors, and PLINK's joined ids only where the plain ones fail.
    for aliases in (genotypes.aliases, unjoined(samples)):
        if len(matched) < minimum and len(other := _match(wanted, aliases)) > len(matched):
            matched = other
            genotypes.notes.append("Donors are matched to samples by way of PLINK's FID_IID.")
    # A factor that has lost its levels would give each donor a neighbour's genotypes.
    codes, numbers = ({str(i + first) for i in range(len(donors))} for first in (0, 1))
    if not donor_map and set(donors) == codes and set(samples) == numbers:
        raise InputError(
            f"{source}: the donors are numbered from 0, and the samples of {genotypes.name} from "
            "1, as when a factor from R has lost its levels. Export the donors as text, or give "
            "each one's sample with --donor-map."
        )
    if len(matched) < minimum:
        unmatched = [name for donor, name in wanted.items() if name and donor not in matched]
        taken = set(matched.values())
        ours, remedy = "Donors", "Give each donor's sample with --donor-map, or make the ids match."
        if donor_map:
            ours, remedy = f"The samples in {donor_map.name}", "Correct the --donor-map."
        if min(len(donors), len(samples)) < minimum and matched:
            remedy = "Give data on more donors."
        raise InputError(
            f"{genotypes.name}: only {len(matched)} of the {len(donors)} donors in {source} have "
            f"genotypes, and a scan needs {minimum}. {ours} begin "
            f"{examples(unmatched or wanted.values())}; the file's samples begin "
            f"{examples([s for s in samples if s not in taken] or samples)}. {remedy}"
        )
    return matched


def _match(wanted: Mapping[str, str], samples: Mapping[str, str]) -> dict[str, str]:
    return {donor: samples[name] for donor, name in wanted.items() if name in samples}


def check_builds(genes: GeneLocations | Phenotypes, genotypes: Genotypes) -> str:
    """Refuse genes and genotypes from different builds, or say what is known of the builds."""
    remedy = "Give gene positions from the build of the genotypes, or lift one of them over."
    if genes.build and genotypes.build and genes.build != genotypes.build:
        raise InputError(
            f"{genes.name}: its header or name says genome build {genes.build}, but "
            f"{genotypes.name} is {genotypes.build}. {remedy}"
        )
    lengths = {**CHROMOSOME_LENGTHS.get(genotypes.build or "", {}), **genotypes.lengths}
    if chromosome := _overrun(genes.extents, lengths):
        raise InputError(
            f"{genes.name}: has a gene at {chromosome}:{genes.extents[chromosome]:,}, but that "
            f"chromosome ends at {lengths[chromosome]:,} in {genotypes.name}"
            f"{f' ({genotypes.build})' if genotypes.build else ''}, so the genome builds differ. "
            f"{remedy}"
        )
    fitting = [b for b, known in CHROMOSOME_LENGTHS.items() if not _overrun(genes.extents, known)]
    if genotypes.build and (genes.build or fitting == [genotypes.build]):
        return f"Genes and genotypes agree on the genome build, {genotypes.build}."
    silent = [file.name for file in (genes, genotypes) if not file.build]
    return f"The genome build is unchecked: nothing shows it in {' or '.join(silent)}."


def _overrun(extents: Mapping[str, int], lengths: Mapping[str, int]) -> str | None:
    """Return a chromosome that has a gene beyond its end."""
    return next((name for name, end in extents.items() if end > lengths.get(name, end)), None)
