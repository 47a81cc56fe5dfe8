"""Each command, and what it prints."""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable
from typing import Any

import click

import varqtl
from varqtl.cli.parameters import Command, command_of


def _summarise(function: Callable[..., Any], **given: Any) -> None:
    """Print the result of the steps that the command took. A terminal gets whole words."""
    results = function(**given)
    for line in results.summary(*getattr(results, "steps_taken", ())).split("\n"):
        if sys.stdout.isatty():
            width = shutil.get_terminal_size().columns
            line = textwrap.fill(
                line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
            )
        click.echo(line)


def _report(function: Callable[..., Any], **given: Any) -> None:
    click.echo(f"Wrote {click.format_filename(function(**given).path / 'report.html')}")


def _export(function: Callable[..., Any], **given: Any) -> None:
    for row in function(**given).fillna("").itertuples():
        private = "(individual-level)  " * row.individual_level
        click.echo(f"{row.file}  {private}{row.note}".rstrip())


def _power(function: Callable[..., Any], as_json: bool, plot: str = "", **given: Any) -> None:
    if plot:
        from varqtl.plotting.style import picture_format

        picture_format(plot)
    plan = function(**given)
    if plot:
        click.echo(f"Wrote {varqtl.plot.save_power_curve(plan, plot)}", err=True)
    click.echo(json.dumps(plan.as_dict(), indent=2) if as_json else plan.summary())


@click.command("plot", cls=Command)
@click.argument("results", metavar="FOLDER")
@click.option("--gene", metavar="GENE", help="The gene's id or symbol.")
@click.option("--figure", metavar="NAME", help="One plot, such as qq, manhattan or locus.")
@click.option("--group", metavar="NAME", help="The group.  [default: that of a gene's best result]")
@click.option("--lead", metavar="TRAIT", help="Sort donors by this trait's lead variant.")
@click.option(
    "--variant", metavar="ID|CHR:POS", help="Sort donors by this variant, such as a GWAS SNP."
)
@click.option(
    "--context", metavar="NAME", help="Show the gene across this context, or the --by column."
)
@click.option("--trait", metavar="TRAIT", help="The trait that a --figure shows.")
@click.option("--partner", metavar="GENE", help="The other gene of a pair that a --figure shows.")
@click.option("--gwas", metavar="NAME", help="The GWAS that a --figure shows.")
@click.option("--study", metavar="NAME", help="The study that a --figure shows.")
@click.option("--level", metavar="LEVEL", help="The condition that a --figure shows.")
@click.option(
    "--out", metavar="FILE", help="A .png, .pdf or .svg.  [default: GENE.png or NAME.png]"
)
def _plot(results: str, figure: str | None, out: str | None, **given: str | None) -> None:
    """Save a gene's page of plots, or any one figure of the report.

    A gene's page shows the donors' traits by genotype, each genotype's true expression beside
    its counts, and the association across the window.
    """
    from varqtl.plot import save_figure

    choices = {name: value for name, value in given.items() if value is not None}
    click.echo(f"Wrote {save_figure(results, figure, out, choices)}")


# In the order of use.
COMMANDS = [
    command_of(varqtl.demo, _summarise),
    command_of(varqtl.run, _summarise),
    command_of(varqtl.fit, _summarise),
    command_of(varqtl.map, _summarise),
    command_of(varqtl.control, _summarise),
    command_of(varqtl.coloc, _summarise),
    command_of(varqtl.replicate, _summarise),
    command_of(varqtl.meta, _summarise),
    command_of(varqtl.report, _report),
    _plot,
    command_of(varqtl.export, _export),
    command_of(varqtl.compare, _summarise),
    command_of(
        varqtl.power,
        _power,
        click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
        click.Option(["--plot"], metavar="FILE", help="Save the curve as .png, .pdf or .svg."),
    ),
    command_of(varqtl.simulate, _summarise),
]
