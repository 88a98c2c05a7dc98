"use strict";
// Only a page of rows is ever in the document, and a row's details are built when it opens.
// Users' text goes in through text nodes alone.
const PAGE = 50;
const byId = (id) => document.getElementById(id);
const { entries, texts } = JSON.parse(byId("data").textContent);
const facets = {
  cause: (entry) => [entry.row[4]],
  label: (entry) => (entry.labels.length ? entry.labels : [entry.row[2]]),
  pick: (entry) => [entry.row[3]],
};
let matching = entries;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function pairs(className, items) {
  const list = element("dl", className);
  for (const [name, value] of items) list.append(element("dt", "", name), element("dd", "", value));
  return list;
}

function option([name, probability, role]) {
  const fill = element("i", { right: "good", pick: "bad" }[role] || "");
  fill.style.width = `${probability * 100}%`;
  const label = element("span", "", name, " ", element("small", "", role));
  return element("div", "option", label, element("div", "bar", fill), probability.toFixed(2));
}

function details(entry) {
  const note = (text) => element("p", "note", text);
  const options = entry.options.length ? entry.options.map(option) : [note("The router gave none.")];
  const state = entry.state
    ? pairs("state", entry.state.map((line) => line.map((index) => texts[index])))
    : note("Not in this report. jev-routing explain prints it, given the step's id.");
  return element(
    "div",
    "opened",
    element("div", "", element("h4", "", "Probabilities"), ...options, pairs("facts", entry.facts)),
    element("div", "", element("h4", "", "State sent"), state),
  );
}

function row(entry) {
  const [id, request, label, pick, cause, confidence] = entry.row;
  const summary = element(
    "summary",
    "",
    element("span", "confidence", confidence),
    element("span", "about", element("span", "request", request), element("small", "", id)),
    element("span", "tools", element("span", "", element("small", "", "label"), label),
      element("span", "", element("small", "", "pick"), pick)),
    element("span", "badge", cause),
  );
  const node = element("details", "miss", summary);
  node.addEventListener("toggle", () => node.append(details(entry)), { once: true });
  return node;
}

function showMore() {
  const list = byId("list");
  list.append(...matching.slice(list.children.length, list.children.length + PAGE).map(row));
  byId("more").hidden = list.children.length >= matching.length;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = Object.keys(facets).map((id) => [facets[id], byId(id).value]).filter(([, value]) => value);
  matching = entries.filter((entry) => {
    entry.text ??= [...entry.row, ...entry.tags].join(" ").toLowerCase();
    return words.every((word) => entry.text.includes(word))
      && chosen.every(([valuesOf, value]) => valuesOf(entry).includes(value));
  });
  byId("count").value = `${matching.length.toLocaleString("en")} of ${entries.length.toLocaleString("en")}`;
  byId("list").replaceChildren();
  showMore();
}

for (const [id, valuesOf] of Object.entries(facets)) {
  const counts = new Map();
  for (const value of entries.flatMap(valuesOf)) counts.set(value, (counts.get(value) || 0) + 1);
  for (const [value, count] of [...counts].sort((a, b) => b[1] - a[1])) {
    byId(id).append(new Option(`${value} (${count})`, value));
  }
}
for (const id of ["search", ...Object.keys(facets)]) byId(id).addEventListener("input", filter);
byId("more").addEventListener("click", showMore);
filter();
