"""What the summary and the methods say of the fits."""

from collections.abc import Iterator

from varqtl.options import FitOptions
from varqtl.scan.summaries import dropped_donors
from varqtl.wording import Record, counted, joined, notes

_MODELS = {"zinb": "zero-inflated negative binomial", "nb": "negative binomial"}


def account(step: Record) -> Iterator[str]:
    used = step["used"]
    groups = f", in {counted(len(used['groups']), 'group')} of {step['by']}" if step["by"] else ""
    yield (
        f"Fitted {step['options']['model'].upper()} to {counted(used['genes'], 'gene')} in "
        f"{counted(used['cells'], 'cell')} of {counted(used['donors'], 'donor')}{groups}."
    )
    yield from notes(step)
    for reason, n in step["dropped"]["cells"].items():
        yield f"  Left out {counted(n, 'cell')}, {reason}"
    yield from dropped_donors(lost := step["dropped"]["donors"])
    if step["options"]["min_cells"] is None and "too few cells" in {e["reason"] for e in lost}:
        yield "  Donors with too few cells for a fit still count in a QTL scan of the mean."
    if n := step["statuses"].get("not_converged"):
        yield f"  {counted(n, 'fit')} did not converge."


def methods(step: Record) -> Iterator[str]:
    options, used = step["options"], step["used"]
    groups = f" in each of {counted(len(used['groups']), 'group')} of {step['by']}"
    yield (
        f"UMI counts of {counted(used['genes'], 'gene')} in {counted(used['cells'], 'cell')} from "
        f"{counted(used['donors'], 'donor')} were modelled as Poisson samples of a latent "
        f"expression level (Sarkar et al. 2019, PLoS Genet 15:e1008045). A "
        f"{_MODELS[options['model']]} model was fitted by maximum likelihood to each gene and "
        f"donor{groups if step['by'] else ''}, for donors with at least "
        f"{counted(FitOptions.of(options).enough_cells, 'cell')}."
    )
    size = options["size_factor"]
    yield f"The size factor was each cell's {'summed counts' if size in (None, 'sum') else size}."
    if step["sizes_are_totals"]:
        yield "Weighted moments left each gene out of its own size factor."
    if capped := step.get("capped_genes"):
        yield (
            f"In their size factors, each of the {counted(capped, 'gene')} with over 0.5% of a "
            "group's molecules was weighted down to that share."
        )
    if step["estimated"] is None:
        names = [f"{name}, if it varied within donors," for name in options["confounders"]]
    else:
        some = {
            n: f" (in {counted(k, 'group')})" * (k < len(used["groups"]))
            for n, k in step["estimated"].items()
            if k
        }
        names = [name + where for name, where in some.items()]
        if lost := [name for name in options["confounders"] if name not in some]:
            yield f"No effect of {joined(lost)} was estimated, as it could not be told from donor."
    if names:
        yield f"Effects of {joined(names)} were estimated for each gene, and shared by all donors."
