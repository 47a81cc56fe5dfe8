"""The scan's plots, and what the report says of it beyond the hits."""

import dataclasses
from collections.abc import Iterator

from varqtl.analyses.cis.relatives import has_structure, relatedness_summary
from varqtl.analyses.cis.show import states_summary
from varqtl.analyses.cis.spec import ANSWERS, QTLS, SHARED_WITH_MEAN
from varqtl.plotting.gene import by_genotype, latent_distributions, observed_counts
from varqtl.plotting.genome import manhattan, negative_control, qq
from varqtl.plotting.listings import GENE, LEAD
from varqtl.plotting.page import gene_page, save_gene_page
from varqtl.plotting.sections import Section, as_sentences, short_listing
from varqtl.plotting.window import locus, signals
from varqtl.results import Results
from varqtl.scan.summaries import foreign_summary
from varqtl.wording import Record

__all__ = [
    "by_genotype",
    "gene_page",
    "latent_distributions",
    "locus",
    "manhattan",
    "negative_control",
    "observed_counts",
    "qq",
    "save_gene_page",
    "signals",
]


def sections(results: Results, step: Record) -> Iterator[Section]:
    yield from _explained(step, results)
    yield from _relatives(step)
    yield from _foreign(step)


def _explained(step: Record, results: Results) -> Iterator[Section]:
    hits = results.hits
    rows = hits[hits["trait"] == "dispersion"]
    if rows.empty:
        return
    reading = (
        "Each column tests the lead variant again: for the mean (p_mean), given cell states "
        "(p_given_state), and with the genotypes' means made equal (p_mean_matched). The driver is "
        "“state” where cell states take away half of the effect, or a quarter of it and its "
        "significance, so p_given_state can still be small there. A hit stands best where its "
        "driver is “dispersion” and p_mean_matched stays near p."
    )
    answers = (*ANSWERS, SHARED_WITH_MEAN)
    names = [*LEAD, *(each.name for each in answers), *GENE, "gene_id"]
    sentences = [*as_sentences(states_summary(step, results.folder.entries())), reading]
    table = dataclasses.replace(QTLS, columns=(*QTLS.columns, SHARED_WITH_MEAN))
    title = "What explains the dispersion hits"
    yield Section("explained", "Explanations", title, sentences, short_listing(rows, names, table))


def _relatives(step: Record) -> Iterator[Section]:
    if not has_structure(step):
        return
    sentences = [*as_sentences(relatedness_summary(step)), "donors.tsv gives each donor's family."]
    yield Section("relatives", "Relatives", "Relatives and ancestry", sentences, aside=True)


def _foreign(step: Record) -> Iterator[Section]:
    if not (sentences := as_sentences(foreign_summary(step))) or not step["contamination"]["share"]:
        return
    why = (
        "A droplet also holds RNA from other cells, through which a change in the mean can pass "
        "for one in dispersion. So only the part of an effect that goes beyond this counts as "
        "evidence, and genes with an eQTL often get a dispersion p-value near 1."
    )
    yield Section(
        "foreign", "Ambient RNA", "Ambient RNA and doublets", [why, " ".join(sentences)], aside=True
    )
