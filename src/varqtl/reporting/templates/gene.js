// The view of one gene. It knows the tables only by their declarations.

const TRAITS = ["mean", "phenotype", "variance", "dispersion"];
const OPEN_BLOCKS = 2;
const LISTED_BLOCKS = 8;
const FEW_ROWS = 8;
const SHARING = { all: "in all groups", some: "in some groups", one: "in one group" };
const PHRASES = {
  context: (name) => `× ${name}`,
  group: (name) => (name === "all" ? "" : `in ${name}`),
  gwas: (name) => `with ${name}`,
  study: (name) => `in ${name}`,
  credible_set: (number) => `· set ${number}`,
  signal: (number) => `· signal ${number}`,
  set_size: (number) => `· ${counted(number, "variant")}`,
  variant: (name) => `· ${name}`,
  sharing: (label) => `· ${SHARING[label] ?? "sharing undecided"}`,
};
const isFound = (row) => row.found === "yes";
const isUntested = ({ status = "tested" }) => status !== "tested";
const traitPlace = ({ trait }) => (TRAITS.includes(trait) ? TRAITS.indexOf(trait) : TRAITS.length);
const phrase = (row, names) =>
  names
    .filter((name) => row[name] !== undefined)
    .map((name) => PHRASES[name]?.(row[name]) ?? row[name])
    .join(" ")
    .trim();

// Return the rows that name each of some genes.
function rowsOf(table, genes) {
  const found = new Map(genes.map((gene) => [gene, []]));
  const wanted = new Uint8Array(study.genes.length + 1);
  for (const gene of genes) wanted[gene.place + 1] = 1;
  for (const part of table.parts)
    for (const { codes } of part.columns.filter(({ kind }) => kind === "gene"))
      for (let at = 0; at < codes.length; at++)
        if (wanted[codes[at]]) found.get(study.genes[codes[at] - 1]).push({ ...part.row(at), brief: part !== table.parts[0] });
  return found;
}

const byMerit = ({ best, sign }) => ordering({ name: best, kind: "number" }, sign);

function bestOf(table, rows) {
  const [{ [table.best]: value }] = [...rows].sort(byMerit(table));
  const { heading } = table.columns.find(({ name }) => name === table.best) ?? {};
  return value === undefined ? "" : `${rows.length > 1 ? "best " : ""}${heading}\u00a0${value}`;
}

function groupsOf(rows) {
  const names = distinct(rows.map(({ group }) => group)).filter((name) => name !== "all");
  return names.length ? `in ${names.length > 2 ? counted(names.length, "group") : names.join(" and ")}` : "";
}

const sentence = (...words) => words.filter(Boolean).join(" ");
const bracketed = (text) => text && `(${text})`;

// Say what rows without a finding come to: their best result, or why none has one.
function nothingIn(table, rows, named) {
  const tested = rows.filter((row) => row[table.best] !== undefined).sort(byMerit(table));
  if (tested.length)
    return sentence("none;", bestOf(table, tested), named && bracketed(phrase(tested[0], [...LABELS])));
  const statuses = [...grouped(rows, ({ status }) => status)].filter(([status]) => status);
  const reasons = statuses.map(([status, own]) => sentence(status, statuses.length > 1 && groupsOf(own)));
  return sentence(table.complete ? "not tested" : "none", bracketed(reasons.join("; ")));
}

// Return a line on what a gene's rows of a table have found.
function findings(table, gene, rows) {
  const kinds = grouped(
    rows.filter(isFound).sort((a, b) => traitPlace(a) - traitPlace(b)),
    (row) => phrase(row, ["trait", "context", "gwas", "study", ...(row.group ? [] : ["sharing"])]),
  );
  const spans = [...kinds].map(([kind, own]) => {
    const partners = distinct(own.flatMap(Object.values).filter((value) => value.id && value !== gene));
    const who = partners.length > 3 ? counted(partners.length, "gene") : partners.map(({ name }) => name).join(", ");
    const words = sentence(kind, who && `with ${who}`, groupsOf(own)) || counted(own.length, "finding");
    return make("span", { className: `finding ${own[0].trait ?? ""}` }, `${words} `, make("small", {}, bestOf(table, own)));
  });
  if (spans.length && table.lost[gene.place]) spans.push(make("small", {}, "among the rows that this page holds"));
  return spans.length ? spans : make("span", { className: "quiet" }, nothingIn(table, rows, true));
}

// Return a column that draws each row's interval, or the strength of its result.
function drawing({ effect: [estimate, error], best, sign }, rows) {
  const mark = (className, from, to) => make("i", { className, style: `left:${100 * from}%;width:${100 * (to - from)}%` });
  if (!estimate) {
    const height = (row) => (sign < 0 ? Number(row[best]) : -Math.log10(row[best]));
    const top = Math.max(sign < 0 ? 1 : 6, ...rows.map(height).filter(Number.isFinite));
    return { after: best, draw: (row) => row[best] && mark("bar", 0, Math.min(height(row) / top, 1)) };
  }
  // A group that knows next to nothing would otherwise set the scale.
  const reach = 3 * Math.max(...rows.map((row) => Math.abs(row[estimate]) || 0));
  const ends = (row) => [-1.96, 0, 1.96].map((z) => Math.max(-reach, Math.min(reach, +row[estimate] + z * row[error])));
  const all = [0, ...rows.flatMap(ends).filter(Number.isFinite)];
  const [low, high] = [Math.min(...all), Math.max(...all)];
  const at = (x) => (x - low) / (high - low || 1);
  const draw = (row) => {
    const [from, middle, to] = ends(row).map(at);
    return [mark("zero", at(0), at(0)), row[estimate] && [mark("interval", from, to), mark("point", middle, middle)]];
  };
  return { after: estimate, draw };
}

function rowsTable(table, gene, rows) {
  const dull = ({ name, kind, like }) =>
    [...table.by, "found"].includes(like ?? name) ||
    (kind === "gene" && rows.every((row) => row[name] === gene)) ||
    (name === "status" && table.complete && rows.some((row) => !isUntested(row)));
  const columns = table.columns.filter(tells(rows)).filter((column) => !dull(column));
  const { after, draw } = drawing(table, rows);
  const drawn = rows.length > 1 && columns.findIndex(({ name }) => name === after) + 1;
  if (drawn) columns.splice(drawn, 0, { kind: table.effect.length ? "drawing" : "drawing strength", name: "", heading: "", meaning: "" });
  const keys = columns.findIndex(({ name }) => !LABELS.includes(name));
  const line = (row) =>
    make(
      "tr",
      { className: `${row.trait ?? ""}${isFound(row) ? " found" : table.judged ? " weak" : ""}` },
      table.complete && isUntested(row)
        ? [
            columns.slice(0, keys).map((column) => cell(column, row[column.name])),
            make("td", { className: "reason", colSpan: columns.length - keys }, `not tested: ${row.status}`),
          ]
        : columns.map((column) =>
            column.name ? cell(column, row[column.name]) : make("td", { className: column.kind }, make("div", {}, draw(row))),
          ),
    );
  const head = columns.map(({ kind, heading, meaning }) => make("th", { className: kind, title: meaning }, heading));
  const body = make("tbody", {}, rows.map(line));
  return make("div", { className: "scroll" }, make("table", {}, make("thead", {}, make("tr", {}, head)), body));
}

function block(table, gene, rows, open) {
  const [first, found] = [rows.find((row) => !row.brief) ?? rows[0], rows.filter(isFound)];
  const site = table.by.includes("variant") && first.site && `${shown({ kind: "site" }, first.site)} ${first.alleles}`;
  const dot = (row) => make("i", { className: isFound(row) ? "found" : isUntested(row) ? "untested" : "", title: row.group });
  const share = `${commas(found.length)} of ${commas(rows.length - rows.filter(isUntested).length)}`;
  const several = table.complete && rows.length > 1;
  const lead = !table.complete && table.sign < 0 && [...rows].sort(byMerit(table))[0].variant;
  const gist = found.length
    ? [several && share, lead, bestOf(table, found)].filter(Boolean).join("; ")
    : table.judged && nothingIn(table, rows, false);
  const summary = make(
    "summary",
    {},
    make("b", {}, phrase(first, table.by) || counted(rows.length, "row")),
    site && make("small", {}, site),
    several && make("span", { className: "dots" }, rows.map(dot)),
    make("small", {}, gist),
  );
  return make("details", { className: `block ${table.by.includes("trait") ? first.trait : ""}`, open }, summary, rowsTable(table, gene, rows));
}

function tableSection(table, gene, rows) {
  const keys = table.columns.filter(({ name }) => table.by.includes(name) || (table.complete && LABELS.includes(name)));
  const place = ({ name }) => (table.by.includes(name) ? table.by.indexOf(name) : table.by.length);
  const orders = keys.sort((a, b) => place(a) - place(b)).filter(({ name }) => !["trait", "variant"].includes(name)).map((key) => ordering(key));
  if (table.by.includes("trait") || !table.by.length) orders.unshift((a, b) => traitPlace(a) - traitPlace(b));
  rows.sort((a, b) => [...orders, byMerit(table)].reduce((order, next) => order || next(a, b), 0));
  const blocks = [...grouped(rows, (row) => phrase(row, table.by.filter((name) => name !== "variant"))).values()];
  // The blocks with findings are open, or else the first that was tested.
  const hits = blocks.filter((own) => own.some(isFound));
  const strong = hits.filter(([{ trait }], at) => trait !== "variance" || at === 0); // It repeats the others.
  const opened = strong.length ? strong.slice(0, OPEN_BLOCKS) : table.complete && table === study.tables[0] ? [blocks[0]] : [];
  const few = rows.length <= FEW_ROWS && blocks.length <= TRAITS.length;
  const drawn = blocks.map((own) => block(table, gene, own, few || opened.includes(own)));
  const rest = drawn.length > LISTED_BLOCKS + 1 ? drawn.splice(LISTED_BLOCKS) : [];
  const lost = table.lost[gene.place];
  const brief = rows.some((row) => row.brief && !isUntested(row));
  const note = sentence(brief && "To keep this page small, the weaker results are given in brief.", lost && `It has no room for ${counted(lost, "further row")}.`);
  return make(
    "section",
    {},
    make("h2", {}, `${table.title} `, make("code", {}, table.file)),
    !table.by.length && few && rows.length ? rowsTable(table, gene, rows) : drawn,
    rest.length && make("details", { className: "block more" }, make("summary", {}, `${rest.length} more`), rest),
    note && make("p", { className: "quiet note" }, `${note} All are whole in ${table.file}.`),
  );
}

const locusOf = ({ chromosome, tss }) => chromosome && tss && `TSS at ${chromosome}:${commas(tss)}`;
const quoted = (word) => (/^[\w.,:@+-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

function geneView(gene) {
  const lines = [];
  const sections = [];
  for (const table of study.tables) {
    const rows = rowsOf(table, [gene]).get(gene);
    if (!rows.length && !table.lost[gene.place]) continue;
    const section = tableSection(table, gene, rows);
    const jump = make("button", { className: "link", onclick: () => section.scrollIntoView() }, table.title);
    if (rows.some(isFound) || (rows.length && table.judged && table.complete))
      lines.push(make("dt", {}, jump), make("dd", {}, findings(table, gene, rows)));
    sections.push(section);
  }
  const figures = [...document.querySelectorAll("#overview figure[data-gene]")].filter(({ dataset }) => dataset.gene === gene.id);
  const drawable = rowsOf(study.tables[0], [gene]).get(gene).length; // A locus is not.
  const { folder } = document.body.dataset;
  const file = `${gene.name.replace(/[^\w.-]/g, "_").replace(/^[.-]+/, "")}.pdf`;
  return [
    make(
      "section",
      {},
      make("p", { className: "back" }, make("a", { href: "#summary" }, "← The whole study")),
      make("h1", {}, gene.name),
      make("p", { className: "lead" }, [gene.name !== gene.id && gene.id, locusOf(gene)].filter(Boolean).join(" · ")),
      make("dl", { className: "findings" }, lines),
    ),
    ...sections,
    drawable && make(
      "section",
      {},
      make("h2", {}, "Plots"),
      make("div", { className: "grid" }, figures.map((figure) => figure.cloneNode(true))),
      make("p", {}, "This command draws the gene, and takes ", make("code", {}, "--group"), " and ", make("code", {}, "--variant"), ":"),
      make("pre", {}, `varqtl plot ${folder} --gene ${quoted(gene.id)} --out ${file}`),
    ),
  ].filter(Boolean);
}
