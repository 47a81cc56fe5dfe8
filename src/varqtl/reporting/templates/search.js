// The search, and the addresses of the page's views.

const MATCHES = 25;
const lower = (text) => text.toLowerCase();
const unversioned = (name) => name.replace(/^(ens[a-z]*\d+)\.\d+(_\d+)?/, "$1");
const tokens = (text) => lower(text).split(/[^\p{L}\p{N}]+/u);
const allColumns = () => study.tables.flatMap(({ parts }) => parts.flatMap((part) => part.columns.map((column) => [column, part])));

// Return the genes of the variants that have this id or site, and a test of their rows.
function variantMatches(word) {
  const [, chromosome, position] = word.match(/^(?:(?:chr)?([^:_]+)[:_])?(\d+)(?:[:_].*)?$/) ?? [];
  const fits = (value, kind) =>
    kind === "site"
      ? position && (chromosome ? lower(value) === `${chromosome}:${position}` : value.endsWith(`:${position}`))
      : value.length === word.length && lower(value) === word;
  const names = ({ name, kind }) => kind === "site" || (kind === "text" && /variant$|lead$|proxy$/.test(name));
  const [genes, known] = [new Set(), new Set()];
  for (const [{ values, codes, kind }, part] of allColumns().filter(([column]) => names(column))) {
    const own = new Set();
    values.forEach((value, at) => fits(value, kind) && own.add(at + 1) && known.add(value));
    if (own.size) codes.forEach((code, at) => own.has(code) && Object.values(part.row(at)).forEach((value) => value.id && genes.add(value)));
  }
  const test = (row) => Object.values(row).some((value) => known.has(value));
  return [...genes].map((gene) => ({ gene, test }));
}

// Return the genes that start in a region, or those whose windows hold a position.
function genesNear(word) {
  const [, chromosome, from, to] = word.match(/^(?:chr)?([^:_]+)[:_](\d+)(?:-(\d+)|[:_].*)?$/) ?? [];
  const distance = ({ tss }) => Math.max(from - tss, tss - (to ?? from), 0);
  const own = study.genes.filter((gene) => gene.tss && lower(gene.chromosome ?? "") === chromosome);
  own.sort((a, b) => distance(a) - distance(b));
  const near = own.filter((gene, at) => at === 0 || distance(gene) <= (to ? 0 : +document.body.dataset.window));
  return near.map((gene) => ({ gene, note: distance(gene) ? `${commas(distance(gene))} bases away` : "" }));
}

// Take a query apart. A gene's whole name goes before any other reading of a word.
function read(query) {
  const exact = (word) => study.named.get(unversioned(word))?.map((gene) => ({ gene })) ?? [];
  let text = ` ${lower(query).replace(/(?<=\d),(?=\d{3}(?!\d))/g, "").trim().replace(/\s+/g, " ")} `;
  const [matches, labels, unknown] = [exact(text.trim()), [], []];
  if (matches.length) return { matches, labels, unknown };
  for (const label of study.labels) {
    const words = ` ${lower(label.value)} `;
    if (!text.includes(words)) continue;
    labels.push(...study.labels.filter(({ value }) => lower(value) === lower(label.value)));
    text = text.replace(words, " ");
  }
  const words = text.split(/[\s,;]+/).filter(Boolean);
  for (const word of words) {
    let found = exact(word);
    if (!found.length) found = [...variantMatches(word), ...genesNear(word)];
    // Part of a label counts only after a gene, or "CD4" would find the group "cd4nc".
    const part = (token) => token === word || (matches.length && token.startsWith(word));
    const own = found.length ? [] : study.labels.filter(({ value }) => tokens(value).some(part));
    if (!found.length && !(own.length && matches.length))
      found = study.genes
        .filter((gene) => gene.keys.some((key) => key.startsWith(word)))
        .sort((a, b) => natural(a.name, b.name))
        .map((gene) => ({ gene }));
    matches.push(...found);
    if (!found.length) own.length ? labels.push(...own) : unknown.push(word);
  }
  return { matches, labels, unknown };
}

// Return the genes that have a finding with these labels, the strongest first.
function genesWith(labels) {
  return study.tables.flatMap((table) => {
    const rows = table.parts.flatMap((part) => {
      const tests = [...labels, ["found", [{ value: "yes" }]]].map(([name, own]) => {
        const { codes = [], values = [] } = part.columns.find((column) => column.name === name) ?? {};
        const wanted = new Set(own.map(({ value }) => values.indexOf(value) + 1).filter(Boolean));
        return (at) => wanted.has(codes[at]);
      });
      const found = [];
      for (let at = 0; at < part.length; at++) if (tests.every((test) => test(at))) found.push(part.row(at));
      return found;
    });
    return rows.sort(byMerit(table)).flatMap(({ gene_id: gene }) => (gene ? [{ gene }] : []));
  });
}

function searchView(query) {
  const { matches, labels, unknown } = read(query);
  const chosen = grouped(distinct(labels), ({ name }) => name);
  const wanted = (row) => [...chosen].every(([name, own]) => own.some(({ value }) => value === row[name]));
  const candidates = matches.length || unknown.length ? matches : genesWith(chosen);
  const found = [...grouped(candidates, ({ gene }) => gene).values()].map(([first]) => first);
  const listed = found.slice(0, MATCHES);
  const rows = study.tables.map((table) => rowsOf(table, listed.map(({ gene }) => gene)));
  const item = ({ gene, test = () => true, note }) => {
    const lines = study.tables
      .map((table, at) => [table, rows[at].get(gene).filter((row) => wanted(row) && test(row))])
      .filter(([table, own]) => own.length && table.judged)
      .filter(([, own], at) => at === 0 || own.some(isFound))
      .map(([table, own]) => [make("dt", {}, table.title), make("dd", {}, findings(table, gene, own))]);
    const facts = [gene.name !== gene.id && gene.id, locusOf(gene), note].filter(Boolean).join(" · ");
    return make("li", {}, make("h2", {}, geneLink(gene), " ", make("small", {}, facts)), make("dl", { className: "findings" }, lines));
  };
  const within = [...chosen].map(([name, own]) => `${name} ${own.map(({ value }) => value).join(" or ")}`).join(", ");
  const count = found.length > MATCHES ? `The first ${MATCHES} of ${counted(found.length, "gene")}` : counted(found.length, "gene");
  const words = unknown.map((word) => `“${word}”`).join(" or ");
  return [
    make(
      "section",
      {},
      make("p", { className: "back" }, make("a", { href: "#summary" }, "← The whole study")),
      make("p", { className: "lead", role: "status" }, sentence(count, !matches.length && within && "with a finding", within && `for ${within}`)),
      words && make("p", { className: "notice" }, `Nothing here is called ${words}. Of the variants, this page knows the leads and the members of credible sets: search for any other by its position, as CHR:POS.`),
      make("ul", { className: "matches" }, listed.map(item)),
    ),
  ];
}

async function load() {
  const data = JSON.parse(document.querySelector("#genes").textContent);
  const [{ gene_id: ids, symbol, chromosome, tss }] = await inflate(data.genes);
  study.genes = ids.map((id, place) => {
    const name = symbol[place] ?? id;
    const keys = distinct([unversioned(lower(id)), unversioned(lower(name))]);
    return { id, place, name, keys, chromosome: chromosome[place], tss: tss[place] };
  });
  study.named = new Map();
  for (const gene of study.genes) for (const key of gene.keys) study.named.set(key, [...(study.named.get(key) ?? []), gene]);
  study.tables = await Promise.all(
    data.tables.map(async (table) => {
      const parts = await Promise.all(table.parts.map(unpack));
      const columns = [...grouped(parts.flatMap((part) => part.columns), ({ name }) => name).values()].map(([first]) => first);
      return { ...table, parts, columns, lost: (await inflate(table.lost))[0] };
    }),
  );
  const labels = allColumns().flatMap(([{ name, values }]) => (LABELS.includes(name) ? values.map((value) => ({ name, value })) : []));
  study.labels = [...grouped(labels, ({ name, value }) => `${name} ${value}`).values()].map(([first]) => first);
  study.labels.sort((a, b) => b.value.length - a.value.length);
  await Promise.all([...document.querySelectorAll(".listing")].map(activate));
}

function route() {
  const [overview, view, input] = ["#overview", "#view", "#search"].map((each) => document.querySelector(each));
  const { gene: name, search = name } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const [named, ...others] = (name && study.named.get(unversioned(lower(name)))) || [];
  const gene = study.genes.find(({ id }) => id === name) ?? (others.length ? undefined : named);
  const away = Boolean(search?.trim());
  const returning = overview.hidden && !away;
  if (!overview.hidden && away) route.left = { hash: route.hash, y: scrollY };
  [overview.hidden, view.hidden, route.hash] = [away, !away, location.hash];
  if (input) input.value = gene ? "" : (search ?? "");
  document.title = gene ? `${gene.name} · ${route.title}` : route.title;
  view.replaceChildren(...(gene ? geneView(gene) : away ? searchView(search) : []));
  if (away) scrollTo(0, 0);
  else if (returning && route.left.hash === location.hash) scrollTo(0, route.left.y);
  else if (returning) document.getElementById(location.hash.slice(1))?.scrollIntoView();
}

function typed({ value }) {
  // A search is one step of the history, however many keys it takes.
  const address = `#${new URLSearchParams({ search: value })}`;
  history[location.hash.startsWith("#search=") ? "replaceState" : "pushState"](null, "", address);
  route();
}

load().then(() => {
  const input = document.querySelector("#search");
  Object.assign(route, { title: document.title, hash: location.hash });
  if (input?.value) typed(input);
  else route();
  addEventListener("hashchange", route);
  input?.addEventListener("input", ({ target }) => typed(target));
  input?.addEventListener("keydown", ({ key }) => key === "Enter" && document.querySelector(".matches a")?.click());
  const closed = [];
  addEventListener("beforeprint", () => document.querySelectorAll(".block:not([open])").forEach((each) => closed.push(each) && (each.open = true)));
  addEventListener("afterprint", () => closed.splice(0).forEach((each) => (each.open = false)));
  document.body.classList.add("ready");
});
