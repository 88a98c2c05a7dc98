"use strict";
// Users' text goes in through text nodes alone.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const number = (value) => value.toLocaleString("en");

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

// The address holds all that Back and reload restore, as in #misses?label=read&open=run::s1.
function address() {
  const [section, ...query] = location.hash.slice(1).split("?");
  return { section, values: new URLSearchParams(query.join("?")) };
}

function hashOf(section, values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
  return query ? `#${section}?${query}` : `#${section}`;
}

function remember(section, values, replaces) {
  const hash = hashOf(section, values);
  if (hash !== location.hash) history[replaces ? "replaceState" : "pushState"](null, "", hash);
}

// A click, unlike the toggle event, is only ever the reader's doing.
function rememberOpening(details, section, id, otherValues) {
  details.firstElementChild.addEventListener("click", () => {
    if (!details.open) remember(section, { ...otherValues(), open: id });
    else if (address().values.get("open") === id) remember(section, otherValues());
  });
}

// Adds a page of rows, and gives the first of them.
function addPage(list, button, entries, size, rowOf) {
  const rows = entries.slice(list.children.length, list.children.length + size).map(rowOf);
  list.append(...rows);
  button.hidden = list.children.length >= entries.length;
  return rows[0];
}
