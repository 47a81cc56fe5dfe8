"""What the summary and the methods say of co-expression."""

from collections.abc import Iterator

from varqtl.wording import Record, counted, joined, notes, tally


def account(step: Record) -> Iterator[str]:
    if listed := step["options"]["pairs"]:
        yield f"Scanned {counted(step['tests'], 'window')} for the listed pairs' co-expression."
    elif limits := step["thresholds"]:
        kept = " to ".join(dict.fromkeys(f"{each:.2g}" for each in (limits[0], limits[-1])))
        yield (
            f"Tested the hits' lead variants for co-expression in {counted(step['tests'], 'pair')} "
            f"of genes, and kept those with p ≤ {kept}."
        )
    else:
        yield "No hit in mean or dispersion could be tested for co-expression."
    yield from notes(step)
    if step["untested"]:
        yield f"  {'Windows' if listed else 'Leads'} left out: {tally(step['untested'])}"


def summary(step: Record) -> Iterator[str]:
    yield found(step)
    yield from (f"  {line}" for line in explained(step))


def found(step: Record) -> str:
    return (
        f"Co-expression QTLs at a false discovery rate of {step['options']['fdr']:g}: "
        f"{step['gene_hits']:,} of {counted(step['genes'], 'gene')}, and "
        f"{counted(step['pair_hits'], 'pair')}."
    )


def explained(step: Record) -> Iterator[str]:
    if n := step["drivers"].get("state"):
        along = f", along {joined(step['columns'])}" if step["columns"] else ""
        yield f"Cell states explain {counted(n, 'pair')}{along}."
    if n := step["drivers"].get("partner_eqtl"):
        yield f"The partner's own cis QTL explains {counted(n, 'pair')}."


def methods(step: Record) -> Iterator[str]:
    options = step["options"]
    tested = (
        "The cis windows of both genes of each listed pair were scanned"
        if options["pairs"]
        else "The lead variant of each mean or dispersion QTL was tested against the gene's "
        "co-expression with every other gene that had enough molecules"
    )
    summed = "" if options["pairs"] else " and by their sum of squared z-scores"
    yield (
        "Co-expression was the covariance of two genes' latent expression among a donor's cells, "
        f"over both their means. {tested}, with the test and the covariates of dispersion. Genes "
        f"were judged by Simes' test of their partners{summed}. A false discovery rate of "
        f"{100 * options['fdr']:g}% was controlled over genes, and then over their partners "
        "(Benjamini and Bogomolov 2014)."
    )
