"""Each command, and what it prints."""

import json
from collections.abc import Callable
from typing import Any

import click

import varqtl
from varqtl.cli.parameters import command_of


def _summarise(function: Callable[..., Any], **given: Any) -> None:
    click.echo(function(**given).summary())


def _report(function: Callable[..., Any], **given: Any) -> None:
    click.echo(f"Wrote {click.format_filename(function(**given).path / 'report.html')}")


def _export(function: Callable[..., Any], **given: Any) -> None:
    for row in function(**given).fillna("").itertuples():
        click.echo(f"{row.file}  {row.note}".rstrip())


def _power(function: Callable[..., Any], as_json: bool, plot: str = "", **given: Any) -> None:
    if plot:
        from varqtl.plot.saving import picture_format

        picture_format(plot)
    plan = function(**given)
    if plot:
        click.echo(f"Wrote {varqtl.plot.save_power_curve(plan, plot)}", err=True)
    click.echo(json.dumps(plan.as_dict(), indent=2) if as_json else plan.summary())


@click.command("plot")
@click.argument("results", metavar="FOLDER")
@click.option("--gene", metavar="GENE", required=True, help="The gene's id or symbol.")
@click.option("--group", metavar="NAME", help="The group.  [default: that of its best result]")
@click.option("--lead", metavar="TRAIT", help="Sort donors by this trait's lead variant.")
@click.option("--out", metavar="FILE", help="A .png, .pdf or .svg.  [default: GENE.png]")
def _plot(**given: Any) -> None:
    """Save any gene's page of plots.

    It shows the donors' traits by genotype, each genotype's latent distribution beside its
    counts, and the association across the window.
    """
    click.echo(f"Wrote {varqtl.plot.save_gene_page(**given)}")


# In the order of use.
COMMANDS = [
    command_of(varqtl.demo, _summarise),
    command_of(varqtl.run, _summarise),
    command_of(varqtl.fit, _summarise),
    command_of(varqtl.map, _summarise),
    command_of(varqtl.control, _summarise),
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
