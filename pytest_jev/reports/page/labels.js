// The reader's marks, by step id: {verdict: "right" | "wrong" | "skip", tool}.
const DOUBTS_A_PAGE = 5;
const NO_TOOL = "no_tool";
const marksKey = `jev-routing marks ${document.title} ${byId("origin")?.textContent}`;
const marks = new Map(storedMarks());

function storedMarks() {
  try {
    return JSON.parse(sessionStorage.getItem(marksKey)) ?? [];
  } catch {
    // A sandboxed frame has no storage.
    return [];
  }
}

function saveMarks() {
  const marked = data.doubts.filter((doubt) => marks.has(doubt.id)).length;
  const cut = data.doubtful > data.doubts.length ? `, the most doubtful of ${number(data.doubtful)}` : "";
  byId("marked").value = `${number(marked)} of ${number(data.doubts.length)} steps marked${cut}`;
  byId("download").disabled = !marked;
  try {
    sessionStorage.setItem(marksKey, JSON.stringify([...marks]));
  } catch {
    // The marks then last until the page is reloaded.
  }
}

const addDoubts = () => addPage(byId("queue"), byId("more-doubts"), data.doubts, DOUBTS_A_PAGE, doubtRow);

function doubtRow(doubt) {
  const others = [...data.tools[doubt.catalog], NO_TOOL].filter((name) => doubt.labels.length > 1 || name !== doubt.labels[0]);
  const tool = element("select", "", ...others.map((name) => new Option(name, name)));
  tool.setAttribute("aria-label", "The right tool");
  tool.value = marks.get(doubt.id)?.tool ?? (others.includes(doubt.pick) ? doubt.pick : others[0]);
  const names = { right: "Label is right", wrong: "Wrong, it should be", skip: "Skip this step" };
  const buttons = Object.fromEntries(Object.entries(names).map(([verdict, name]) => [verdict, element("button", verdict, name)]));
  const facts = [["Label", doubt.labels.join(" or ")], ["Previous tool", doubt.previous], ["Why doubtful", doubt.reasons.join(" ")]];
  const about = element("small", "", doubt.id);
  if (doubt.missed) {
    const link = element("a", "", "see its state");
    link.href = hashOf("misses", { open: doubt.id });
    about.append(" · ", link);
  }
  const row = element(
    "div",
    "doubt",
    element("p", "request", data.texts[doubt.request] || "No request is logged."),
    about,
    pairs("facts", facts.filter(([, value]) => value)),
    element("div", "filters", buttons.right, element("span", "joined", buttons.wrong, tool), buttons.skip),
  );
  row.tabIndex = 0;
  row.dataset.step = doubt.id;

  function show() {
    for (const [verdict, button] of Object.entries(buttons)) {
      button.setAttribute("aria-pressed", marks.get(doubt.id)?.verdict === verdict);
    }
  }
  function mark(verdict) {
    if (verdict) marks.set(doubt.id, { verdict, tool: tool.value });
    else marks.delete(doubt.id);
    show();
    saveMarks();
  }
  const next = () => (row.nextElementSibling ?? addDoubts())?.focus();
  const actions = {
    r: () => { mark("right"); next(); },
    w: () => { mark("wrong"); tool.focus(); },
    s: () => { mark("skip"); next(); },
    u: () => mark(null),
    j: next,
    k: () => row.previousElementSibling?.focus(),
  };
  for (const [verdict, button] of Object.entries(buttons)) {
    button.addEventListener("click", () => mark(marks.get(doubt.id)?.verdict === verdict ? null : verdict));
  }
  tool.addEventListener("change", () => mark("wrong"));
  row.addEventListener("keydown", (event) => {
    // In the list of tools, letters choose a tool.
    const action = event.target === tool ? { Enter: next }[event.key] : actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  show();
  return row;
}

function csvCell(text) {
  // A spreadsheet would run these as formulas. relabel takes the apostrophe off again.
  const guarded = /^\s*[=+\-@']/.test(text) ? `'${text}` : text;
  return /[",;\r\n]/.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
}

function csvRow(doubt) {
  const { verdict, tool } = marks.get(doubt.id);
  if (verdict === "skip") return [doubt.id, "", "yes"];
  const none = data.tools[doubt.catalog].includes("none") ? NO_TOOL : "none";
  const tools = verdict === "right" ? doubt.labels : [tool];
  return [doubt.id, tools.map((name) => (name === NO_TOOL ? none : name)).join(", "), ""];
}

function download() {
  const rows = [["step", "expect", "skip"], ...data.doubts.filter((doubt) => marks.has(doubt.id)).map(csvRow)];
  // The byte order mark tells a spreadsheet that this is UTF-8.
  const text = "\ufeff" + rows.map((row) => row.map(csvCell).join(",") + "\r\n").join("");
  const link = element("a", "");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = "labels.csv";
  link.click();
}

function startLabels() {
  addDoubts();
  saveMarks();
  byId("more-doubts").addEventListener("click", () => addDoubts().focus());
  byId("download").addEventListener("click", download);
}
