// The packed tables, and the listings of the sections.

const ROWS_PER_VIEW = 15;
const ROWS_IN_PRINT = 500;
// The columns that say what was tested. Rows can be chosen by them.
const LABELS = ["trait", "context", "level", "group", "gwas", "study"];
const natural = new Intl.Collator("en", { numeric: true }).compare;
const commas = (number) => Number(number).toLocaleString("en");
const counted = (number, noun) => `${commas(number)} ${noun}${number === 1 ? "" : "s"}`;
const distinct = (values) => [...new Set(values)].filter((value) => value !== undefined);
const study = {}; // `genes` and `tables`, once they are unpacked

// Names come from the user's files, so they only ever enter the page as text.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(2).filter((child) => child));
  return element;
}

function grouped(rows, key) {
  const groups = new Map();
  for (const row of rows) groups.get(key(row))?.push(row) ?? groups.set(key(row), [row]);
  return groups;
}

async function inflate(text) {
  const letters = atob(text);
  const packed = new Uint8Array(letters.length);
  for (let at = 0; at < packed.length; at++) packed[at] = letters.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const end = bytes.indexOf(10);
  return [JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))), bytes.subarray(end + 1)];
}

async function unpack(text) {
  const [{ length, columns }, bytes] = await inflate(text);
  const named = Object.fromEntries(columns.map((column) => [column.name, column]));
  let start = 0;
  for (const column of columns) {
    column.codes = named[column.like]?.codes ?? new [Uint8Array, Uint16Array, Uint32Array][column.width - 1](length);
    for (let plane = 0; plane < column.width; plane++, start += length)
      for (let at = 0; at < length; at++) column.codes[at] |= bytes[start + at] << (8 * plane);
  }
  const row = (at) =>
    Object.fromEntries(
      columns
        .filter(({ codes }) => codes[at])
        .map(({ name, codes, values }) => [name, (values ?? study.genes)[codes[at] - 1]]),
    );
  return { length, columns, row };
}

const geneAddress = (gene) => `#${new URLSearchParams({ gene: gene.id })}`;
const geneLink = (gene, text = gene.name) => make("a", { className: "gene", href: geneAddress(gene) }, text);

function shown({ kind }, value) {
  if (value === undefined) return "";
  if (kind === "gene") return geneLink(value);
  if (kind === "id") return value.id;
  if (kind === "site") return value.replace(/\d+$/, commas);
  return kind === "whole" ? commas(value) : value;
}

// An id may break after a separator, and never inside its number.
function cell(column, value) {
  const content = shown(column, value);
  const long = column.name === "variant" && content.length > 24;
  const pieces = long ? content.split(/(?<=[_:;])/).map((piece) => [piece, make("wbr")]) : content;
  return make("td", { className: `${column.kind} ${column.name}${long ? " long" : ""}` }, pieces);
}

function ordering({ name, kind }, sign = 1) {
  const numeric = kind === "number" || kind === "whole";
  const key = (value) => (kind === "gene" ? value.name : kind === "id" ? value.id : value);
  // Empty cells go last in both directions.
  return ({ [name]: a }, { [name]: b }) =>
    a === undefined || b === undefined
      ? (a === undefined) - (b === undefined)
      : sign * (numeric ? a - b : natural(key(a), key(b)));
}

const tells = (rows) => ({ name }) => rows.some((row) => row[name] !== undefined && (name !== "group" || row[name] !== "all"));

async function activate(listing) {
  const find = (selector) => listing.querySelector(selector);
  const part = await unpack(find("script").textContent);
  const rows = Array.from({ length: part.length }, (_, at) => part.row(at));
  const columns = part.columns.filter(tells(rows));
  if (rows.some(({ gene_id: gene }) => gene && gene.name !== gene.id))
    columns.push({ name: "gene_id", kind: "id", heading: "gene id", meaning: "" });
  const state = { start: 0, printing: false };
  const change = (changes) => show(Object.assign(state, changes));

  const filters = LABELS.map((name) => [name, distinct(rows.map((row) => row[name])).sort(natural)])
    .filter(([, values]) => values.length > 1)
    .map(([name, values]) =>
      make(
        "select",
        { name, ariaLabel: name, onchange: () => change({ start: 0 }) },
        make("option", { value: "" }, `any ${name}`),
        values.map((value) => make("option", { value }, value)),
      ),
    );
  const headings = columns.map((column) => {
    const onclick = () => change({ start: 0, column, sign: state.column === column ? -state.sign : 1 });
    // Printed pages repeat no heading that is a button.
    const words = ["button", "span"].map((tag) => make(tag, {}, column.heading));
    return make("th", { className: `${column.kind} ${column.name}`, title: column.meaning, onclick }, words);
  });

  function show({ printing, column, sign }) {
    const used = filters.filter(({ value }) => value);
    const chosen = rows.filter((row) => used.every(({ name, value }) => row[name] === value));
    if (column) chosen.sort(ordering(column, sign));
    const start = printing ? 0 : state.start;
    const end = Math.min(start + (printing ? ROWS_IN_PRINT : ROWS_PER_VIEW), chosen.length);
    const line = (row) => make("tr", { className: row.trait ?? "" }, columns.map((each) => cell(each, row[each.name])));
    find("tbody").replaceChildren(...chosen.slice(start, end).map(line));
    find("output").textContent = end ? `${start + 1} to ${end} of ${commas(chosen.length)}` : "No row matches";
    const by = used.length ? `, chosen by ${used.map(({ value }) => value).join(" and ")}` : "";
    find(".cut").hidden = end === rows.length;
    find(".cut span").textContent = `${commas(end)} of ${commas(rows.length)} rows${by}`;
    find(".previous").disabled = start === 0;
    find(".next").disabled = end === chosen.length;
    headings.forEach((th, at) => (th.ariaSort = columns[at] !== column ? null : sign > 0 ? "ascending" : "descending"));
  }

  find(".controls").prepend(...filters);
  find(".controls").hidden = !filters.length && rows.length <= ROWS_PER_VIEW;
  find("thead tr").append(...headings);
  find(".previous").onclick = () => change({ start: state.start - ROWS_PER_VIEW });
  find(".next").onclick = () => change({ start: state.start + ROWS_PER_VIEW });
  addEventListener("beforeprint", () => change({ printing: true }));
  addEventListener("afterprint", () => change({ printing: false }));
  show(state);

  const genes = new Map(rows.filter((row) => row.gene_id).map(({ gene_id: gene }) => [gene.name, gene]));
  for (const sentence of listing.parentElement.querySelectorAll(".sentence")) {
    const words = sentence.textContent.split(/([,.:;]?(?:\s|$))/);
    sentence.replaceChildren(...words.map((word) => (genes.has(word) ? geneLink(genes.get(word)) : word)));
  }
}
