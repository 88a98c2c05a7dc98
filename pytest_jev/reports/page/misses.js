// Only some pages of rows are in the document, and a row's details are built when it opens.
const MISSES_A_PAGE = 25;
const facets = {
  cause: (miss) => [miss.cause],
  label: (miss) => miss.labels,
  pick: (miss) => [miss.pick],
};
const filterIds = ["search", ...Object.keys(facets)];
const filters = () => Object.fromEntries(filterIds.map((id) => [id, byId(id).value]));
let matching = data.misses;

function option([name, probability, role]) {
  const fill = element("i", { right: "good", pick: "bad" }[role] || "");
  fill.style.width = `${probability * 100}%`;
  const label = element("span", "", name, " ", element("small", "", role));
  return element("div", "option", label, element("div", "bar", fill), `${Math.round(probability * 100)}%`);
}

function missDetails(miss) {
  const note = (text) => element("p", "note", text);
  const options = miss.options.length ? miss.options.map(option) : [note("The router gave none.")];
  const state = miss.state
    ? pairs("state", miss.state.map((line) => line.map((index) => data.texts[index])))
    : note("Not in this report. jev-routing explain prints it, given the step's id.");
  return element(
    "div",
    "opened",
    element("div", "", element("h4", "", "Probabilities"), ...options, pairs("facts", miss.facts)),
    element("div", "", element("h4", "", "State sent"), state),
  );
}

function labelled(name, value) {
  return element("span", "", element("small", "", name), value);
}

function missRow(miss) {
  const request = data.texts[miss.request].slice(0, 300);
  const summary = element(
    "summary",
    "",
    element("span", "about", element("span", "request", request), element("small", "", miss.id)),
    element("span", "tools", labelled("label", miss.labels.join(", ")), labelled("pick", miss.pick)),
    element("span", "sort", element("span", "badge", miss.cause), element("small", "", `confidence ${miss.confidence}`)),
  );
  const node = element("details", "miss", summary);
  node.dataset.step = miss.id;
  node.addEventListener("toggle", () => node.append(missDetails(miss)), { once: true });
  rememberOpening(node, "misses", miss.id, filters);
  return node;
}

const addMisses = (size = MISSES_A_PAGE) => addPage(byId("list"), byId("more"), matching, size, missRow);

function filterMisses() {
  const { search, ...chosen } = filters();
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  matching = data.misses.filter((miss) => {
    const fits = Object.entries(chosen).every(([id, value]) => !value || facets[id](miss).includes(value));
    if (!fits || !words.length) return fits;
    miss.text ??= [miss.id, data.texts[miss.request], ...miss.labels, miss.pick, miss.cause, ...miss.tags].join(" ").toLowerCase();
    return words.every((word) => miss.text.includes(word));
  });
  byId("count").value = `${number(matching.length)} of ${number(data.misses.length)} misses`;
  byId("list").replaceChildren();
  addMisses();
}

// Gives the element that the address is about, if it names one here.
function restoreMisses(values) {
  for (const id of filterIds) byId(id).value = values.get(id) ?? "";
  filterMisses();
  const place = matching.findIndex((miss) => miss.id === values.get("open"));
  if (place < 0) return values.size ? byId("miss-list") : null;
  if (place >= MISSES_A_PAGE) addMisses(place + 1 - MISSES_A_PAGE);
  const row = byId("list").children[place];
  row.open = true;
  return row;
}

function startMisses() {
  for (const [id, valuesOf] of Object.entries(facets)) {
    const counts = new Map();
    for (const value of data.misses.flatMap(valuesOf)) counts.set(value, (counts.get(value) || 0) + 1);
    for (const [value, count] of [...counts].sort((a, b) => b[1] - a[1])) {
      byId(id).append(new Option(`${value} (${number(count)} ${count === 1 ? "miss" : "misses"})`, value));
    }
  }
  for (const id of filterIds) {
    byId(id).addEventListener("input", () => {
      // A search is one entry of the history, however many keys it took.
      remember("misses", filters(), id === "search" && address().values.has("search") && byId(id).value);
      filterMisses();
    });
  }
  byId("more").addEventListener("click", () => addMisses().firstElementChild.focus());
}
