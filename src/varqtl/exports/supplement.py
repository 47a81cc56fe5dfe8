"""A paper's supplement: the tables, what their columns mean, the main figures and the methods."""

import pyarrow as pa
import pyarrow.parquet as pq

from varqtl.analyses import TABLES
from varqtl.analyses.cis.spec import QTLS
from varqtl.analyses.compare.spec import COMPARISON
from varqtl.exports.destination import Destination
from varqtl.folder import tables
from varqtl.folder.columns import Table
from varqtl.plotting import listings, style
from varqtl.plotting.page import gene_page
from varqtl.progress import track
from varqtl.reporting import page
from varqtl.reporting.commands import commands
from varqtl.reporting.privacy import without_folders
from varqtl.results import Results

KIND = "supplement"


def export_supplement(results: Results, destination: Destination) -> None:
    steps = page.finished_steps(results)
    meanings = [
        each
        for table in track(results.small_tables(), "Writing tables", len(results.small_tables()))
        for each in _write_table(results, table, destination)
    ]
    file = destination.new(f"{KIND}.columns.tsv", KIND, note="The meaning of every column.")
    tables.write_tsv(pa.Table.from_pylist(meanings), file)
    text = [without_folders(steps)(page.methods(steps)), "", *commands(results.folder, steps), ""]
    note = "The methods, to adapt, and the commands that repeat the results."
    destination.new(f"{KIND}.methods.txt", KIND, note=note).write_text("\n".join(text), "utf-8")
    with page.own_style():
        _write_figures(results, steps, destination)


def _write_table(results: Results, table: Table, destination: Destination) -> list[dict[str, str]]:
    """Write a table without its empty columns, and return what the others mean."""
    rows = tables.declared(table, pq.read_table(results.file(table)))
    columns = [c for c in table.columns if not len(rows) or rows[c.name].null_count < len(rows)]
    rows, name = rows.select([each.name for each in columns]), f"{KIND}.{table.file}"
    note = f"{table.title}: one row per {table.row}.".replace("`", "")
    tables.write_tsv(rows, destination.new(name, KIND, note=note))
    # A table of every test is too long for a spreadsheet.
    if table.shown.brief and (found := results.found(table, results.table(table))) is not None:
        file = destination.new(f"{KIND}.{table.name}.hits.tsv", KIND, note=f"The hits of {name}.")
        tables.write_tsv(rows.filter(found.to_numpy()), file)
    return [
        {"file": name, "column": each.name, "meaning": each.meaning.replace("`", "")}
        for each in columns
    ]


def _write_figures(results: Results, steps: dict, destination: Destination) -> None:
    table = QTLS if "map" in steps else COMPARISON
    overviews = page.overviews(results, steps[TABLES[table.name][0].name], table)
    pictures = [each for own in overviews.values() for each in own]
    pictures += [each for section in page.sections(results, steps) for each in section.pictures]
    pictures += [page.control_picture(results)] if "control" in steps else []
    named = {each.file: each for each in pictures}
    for name, picture in track(named.items(), "Drawing figures", len(named)):
        # A plot by genotype, or one that speaks of donors, may show them one by one.
        about = f"{picture.name} {picture.plot.__doc__}"
        of_donors = not results.folder.is_pooled and ("by-genotype" in about or "donor" in about)
        file = destination.new(f"{KIND}.{name}", KIND, note=picture.legend, of_donors=of_donors)
        style.save(picture.figure(), file)
    for hit in listings.top_hits(listings.find_hits(results, table)).itertuples():
        name = style.default_name(f"{KIND}.gene", hit.gene_id, hit.group, hit.trait, suffix="pdf")
        note = f"One of the strongest hits for {hit.trait}."
        file = destination.new(
            name, KIND, hit.group, hit.trait, note, of_donors=not results.folder.is_pooled
        )
        style.save(gene_page(results, hit.gene_id, hit.group, hit.trait), file)
