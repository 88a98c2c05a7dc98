// Only some pages of rows are in the document, and a row's details are built when it opens.
const MISSES_A_PAGE = 25;
const facets = {
  cause: (miss) => [miss.cause],
  label: (miss) => miss.labels,
  pick: (miss) => [miss.pick],
};
const filterIds = ["search", ...Object.keys(facets)];

function option([name, probability, role]) {
  const fill = element("i", { right: "good", pick: "bad" }[role] || "");
  fill.style.width = `${probability * 100}%`;
  const label = element("span", "", name, " ", element("small", "", role));
  return element("div", "option", label, element("div", "bar", fill), `${Math.round(probability * 100)}%`);
}

function missDetails(miss) {
  const options = miss.options.length ? [element("h4", "", "Probabilities"), ...miss.options.map(option)] : [];
  const state = miss.state
    ? pairs("state", miss.state.map((line) => line.map((index) => data.texts[index])))
    : note("Not in this report. jev-routing explain prints it, given the step's id.");
  return element(
    "div",
    "opened",
    element("div", "", ...options, answerBox(miss.answer), pairs("facts", miss.facts)),
    element("div", "", element("h4", "", "What was sent"), state),
  );
}

function labelled(name, value) {
  return element("span", "", element("small", "", name), value);
}

function missRow(miss) {
  const request = data.texts[miss.request].slice(0, 300);
  const [lead, rest] = miss.after ? [miss.after, `${miss.id} · ${request}`] : [request, miss.id];
  const confidence = miss.confidence ? element("small", "", `confidence ${miss.confidence}`) : "";
  const summary = element(
    "summary",
    "",
    element("span", "about", element("span", "request", lead), element("small", "", rest)),
    element("span", "tools", labelled("expected", miss.label), labelled("called", miss.call ?? miss.pick)),
    element("span", "sort", element("span", "badge", miss.cause), confidence),
  );
  const row = element("details", "miss", summary);
  row.dataset.step = miss.id;
  row.addEventListener("toggle", () => row.append(missDetails(miss)), { once: true });
  return row;
}

function matches(miss, { search, ...chosen }) {
  if (!Object.entries(chosen).every(([id, value]) => !value || facets[id](miss).includes(value))) return false;
  if (!search) return true;
  miss.text ??= [miss.id, data.texts[miss.request], miss.after, miss.label, miss.call ?? miss.pick, miss.cause, ...miss.tags]
    .join(" ")
    .toLowerCase();
  return search.toLowerCase().split(/\s+/).every((word) => miss.text.includes(word));
}

// One router's list. With several, each one's ids start with its prefix.
class MissList {
  constructor({ prefix, misses }) {
    this.section = `${prefix}misses`;
    this.part = (id) => byId(prefix + id);
    this.misses = misses;
    for (const [id, valuesOf] of Object.entries(facets)) this.offer(id, misses.flatMap(valuesOf));
    for (const id of filterIds) this.part(id).addEventListener("input", () => this.onInput(id));
    this.part("more").addEventListener("click", () => this.addLater()[0].firstElementChild.focus());
    this.part("earlier").addEventListener("click", () => this.addEarlier().at(-1).firstElementChild.focus());
  }

  filters() {
    return Object.fromEntries(filterIds.map((id) => [id, this.part(id).value]));
  }

  offer(id, values) {
    const counts = new Map();
    for (const value of values) counts.set(value, (counts.get(value) || 0) + 1);
    for (const [value, count] of [...counts].sort((a, b) => b[1] - a[1])) {
      this.part(id).append(new Option(`${value} (${number(count)} ${count === 1 ? "miss" : "misses"})`, value));
    }
  }

  onInput(id) {
    // A search is one entry of the history, however many keys it took.
    remember(this.section, this.filters(), id === "search" && address().values.has("search") && this.part(id).value);
    this.show();
  }

  // Starts at the page that holds the wanted step, and gives its row.
  show(wanted) {
    const filters = this.filters();
    this.matching = this.misses.filter((miss) => matches(miss, filters));
    this.part("count").value = `${number(this.matching.length)} of ${number(this.misses.length)} ${this.misses.length === 1 ? "miss" : "misses"}`;
    const place = this.matching.findIndex((miss) => miss.id === wanted);
    this.start = this.end = place < 0 ? 0 : place - (place % MISSES_A_PAGE);
    this.part("list").replaceChildren();
    return this.addLater()[place - this.start];
  }

  addLater() {
    const rows = this.rowsOf(this.end, this.end + MISSES_A_PAGE);
    this.end += rows.length;
    this.part("list").append(...rows);
    this.updateButtons();
    return rows;
  }

  addEarlier() {
    const rows = this.rowsOf(this.start - MISSES_A_PAGE, this.start);
    this.start -= rows.length;
    this.part("list").prepend(...rows);
    this.updateButtons();
    return rows;
  }

  rowsOf(start, end) {
    const rows = this.matching.slice(start, end).map(missRow);
    for (const row of rows) followOpening(row, this.section, () => this.filters());
    return rows;
  }

  updateButtons() {
    this.part("more").hidden = this.end >= this.matching.length;
    this.part("earlier").hidden = !this.start;
    this.part("earlier").textContent = `Show earlier ones (${number(this.start)})`;
  }

  // Gives the element that the address is about, if it names one here, and what of it no longer applies.
  restore(values) {
    const wanted = values.get("open");
    const miss = this.misses.find((each) => each.id === wanted);
    const lost = wanted && !miss ? [`${wanted} is no miss in this run.`] : [];
    for (const id of filterIds) {
      const value = values.get(id) ?? "";
      this.part(id).value = value;
      if (id in facets && this.part(id).value !== value) {
        lost.push(`No miss has the ${id} ${value}, so that filter is left out.`);
        this.part(id).value = "";
      }
    }
    if (miss && !matches(miss, this.filters())) {
      lost.push(`${wanted} does not match its filters, so they are left out.`);
      for (const id of filterIds) this.part(id).value = "";
    }
    const row = this.show(wanted);
    if (row) row.open = true;
    return { target: row ?? (values.size ? this.part("miss-list") : null), lost };
  }
}
