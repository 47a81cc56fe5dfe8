"use strict";

const ROWS_PER_VIEW = 25;
const ROWS_IN_PRINT = 500;
const OTHER_GENES = 10;
const collator = new Intl.Collator("en", { numeric: true });
const counted = (number) => number.toLocaleString("en");

function formatted(value, kind) {
  if (value === null || value === undefined) return "";
  if (kind === "text") return value;
  if (kind === "whole") return counted(value);
  return value !== 0 && Math.abs(value) < 0.001 ? value.toExponential(1) : value.toPrecision(3);
}

// Names come from the user's files, so they only ever enter the page as text.
function append(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// Commas go from both the query and the text, so that a position is found however it is written.
const plain = (text) => text.toLowerCase().replaceAll(",", "");

function table(element) {
  const { columns, rows, pages } = JSON.parse(element.querySelector("script").textContent);
  const place = (name) => columns.findIndex((column) => column.name === name);
  const [trait, id, chromosome, position] = ["trait", "gene_id", "chromosome", "position"].map(place);
  const body = element.querySelector("tbody");
  const headings = columns.map(({ kind, name, heading, meaning }) => {
    const cell = append(element.querySelector("thead tr"), "th", { className: `${kind} ${name}`, title: meaning });
    append(cell, "button", { type: "button", textContent: heading });
    append(cell, "span", { textContent: heading }); // Printed pages repeat no heading that is a button.
    return cell;
  });
  const records = rows.map((cells, index) => {
    const site = cells[position] ? [`chr${cells[chromosome]}:${cells[position]}`] : [];
    const words = cells.filter((_, at) => columns[at].kind !== "number");
    const text = plain([...words, ...site].join("\n"));
    return { cells, text, page: pages[index], trait: cells[trait], gene: cells[id] ?? cells[0] };
  });

  function draw(chosen) {
    body.replaceChildren();
    for (const record of chosen) {
      const row = append(body, "tr", { className: record.trait ?? "" });
      columns.forEach(({ kind, name }, at) => {
        const cell = append(row, "td", { className: `${kind} ${name}` });
        const holder = at === 0 && record.page ? append(cell, "a", { href: `#${record.page}` }) : cell;
        holder.textContent = formatted(record.cells[at], kind);
      });
    }
  }
  return { columns, headings, records, draw };
}

function activate(listing, others) {
  const find = (selector) => listing.querySelector(selector);
  const { columns, headings, records, draw } = table(listing);
  const genes = others && table(others);
  let state;
  let printing = false;

  function inOrder(found) {
    if (!state.sign) return found;
    const { column, sign } = state;
    const compare = columns[column].kind === "text" ? collator.compare : (a, b) => a - b;
    // Empty cells go last in both directions.
    return found.sort(({ cells: { [column]: a } }, { cells: { [column]: b } }) =>
      a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b),
    );
  }

  // Return how many genes match that have no row in the table above.
  function showOthers(matches, found) {
    const listed = new Set(found.map(({ gene }) => gene));
    const query = plain(state.query.trim());
    const rest = query ? genes.records.filter((each) => matches(each) && !listed.has(each.gene)) : [];
    const exact = (each) => [each.gene, each.cells[0]].some((name) => plain(name) === query);
    genes.draw([...rest.filter(exact), ...rest.filter((each) => !exact(each))].slice(0, OTHER_GENES));
    others.hidden = !rest.length;
    others.querySelector("output").textContent =
      rest.length > OTHER_GENES ? `The first ${OTHER_GENES} of ${counted(rest.length)}.` : "";
    return rest.length;
  }

  function show() {
    const words = plain(state.query).split(/\s+/);
    const matches = ({ text }) => words.every((word) => text.includes(word));
    const found = inOrder(records.filter((each) => matches(each) && [each.trait, ""].includes(state.trait)));
    const start = printing ? 0 : state.start;
    const end = Math.min(start + (printing ? ROWS_IN_PRINT : ROWS_PER_VIEW), found.length);
    draw(found.slice(start, end));
    const elsewhere = genes && showOthers(matches, found);
    const nothing = elsewhere ? "No row here matches: see below" : genes ? "No gene or variant matches" : "No row matches";
    find("output").textContent = found.length ? `${start + 1} to ${end} of ${counted(found.length)}` : nothing;
    const filters = [state.query && `“${state.query}”`, state.trait].filter(Boolean).join(" and ");
    find(".cut").hidden = end === records.length;
    find(".cut span").textContent = `${counted(end)} of ${counted(records.length)} rows${filters && `, chosen by ${filters}`}`;
    find(".previous").disabled = start === 0;
    find(".next").disabled = end === found.length;
    headings.forEach((heading, at) => {
      if (at === state.column) heading.setAttribute("aria-sort", state.sign > 0 ? "ascending" : "descending");
      else heading.removeAttribute("aria-sort");
    });
  }

  // The browser would bring the controls back after Back, but not the table. So the history
  // entry holds the state, and both follow from that.
  function restore() {
    state = history.state?.[listing.id] ?? state ?? { query: "", trait: "", start: 0 };
    find("input").value = state.query;
    find("select").value = state.trait;
    show();
  }

  function change(changes) {
    state = { ...state, start: 0, ...changes };
    show();
    history.replaceState({ ...history.state, [listing.id]: state }, "");
  }

  function print(now) {
    printing = now;
    show();
  }

  for (const name of new Set(records.map(({ trait }) => trait))) append(find("select"), "option", { textContent: name });
  headings.forEach((heading, column) =>
    heading.addEventListener("click", () => change({ column, sign: state.column === column ? -state.sign : 1 })),
  );
  find("input").addEventListener("input", ({ target }) => change({ query: target.value }));
  find("select").addEventListener("change", ({ target }) => change({ trait: target.value }));
  find(".previous").addEventListener("click", () => change({ start: state.start - ROWS_PER_VIEW }));
  find(".next").addEventListener("click", () => change({ start: state.start + ROWS_PER_VIEW }));
  addEventListener("popstate", restore);
  addEventListener("pageshow", restore);
  addEventListener("beforeprint", () => print(true));
  addEventListener("afterprint", () => print(false));
  matchMedia("print").addEventListener("change", ({ matches }) => print(matches));
  restore();
}

document.querySelectorAll(".listing").forEach((listing) => {
  const next = listing.nextElementSibling;
  activate(listing, next?.id === "genes" ? next : null);
});
