// The list of doubtful labels, in which the reader makes marks.
const DOUBTS_A_PAGE = 5;
const VERDICTS = { right: "Label is right", wrong: "Wrong, it should be", skip: "Stop testing this step" };
const SKIP_EFFECT = "This removes the step from the tests. CI then fails until you accept a new baseline.";
const doubtIds = new Set(data.doubts.map((doubt) => doubt.id));
// For each row that is built, by step id: what shows its mark.
const markShowers = new Map();

function setMark(id, mark) {
  storeMark(id, mark);
  markShowers.get(id)?.();
  showTally();
}

function showMarks() {
  for (const show of markShowers.values()) show();
  showTally();
}

function earlierMarkLine(id) {
  const { verdict, tool } = marks.get(id);
  const undo = element("button", "undo", "Undo");
  undo.addEventListener("click", () => setMark(id, null));
  return element("li", "", element("code", "", id), ` ${VERDICTS[verdict]} ${verdict === "wrong" ? tool : ""} `, undo);
}

function showList(id, lines) {
  byId(id).hidden = !lines.length;
  byId(id).querySelector("ul").replaceChildren(...lines);
}

function showTally() {
  const earlier = [...marks.keys()].filter((id) => !doubtIds.has(id));
  const stranded = marksLeftOut();
  const here = marks.size - earlier.length;
  const cut = data.doubtful > data.doubts.length ? `, the most doubtful of ${number(data.doubtful)}` : "";
  const counts = [
    data.doubts.length && `${number(here)} of ${number(data.doubts.length)} steps marked${cut}`,
    earlier.length && `${number(earlier.length)} marked in an earlier report`,
    stranded.length && `${number(stranded.length)} left out of the download`,
  ];
  byId("marked").value = counts.filter(Boolean).join("; ");
  showList("earlier-marks", earlier.map(earlierMarkLine));
  showList("stranded-marks", stranded.map(({ id, why }) => element("li", "", element("code", "", id), ` ${why}.`)));
  byId("download").disabled = !marks.size;
  byId("resume").hidden = !here || here === data.doubts.length;
  byId("unstored").hidden = isStored;
  if (earlier.length || stranded.length) for (const part of document.querySelectorAll("[data-labels]")) part.hidden = false;
}

// Gives the first of the new rows.
function addDoubts(count = DOUBTS_A_PAGE) {
  const start = byId("queue").children.length;
  const rows = data.doubts.slice(start, start + count).map(doubtRow);
  byId("queue").append(...rows);
  byId("more-doubts").hidden = start + count >= data.doubts.length;
  return rows[0];
}

function resume() {
  const place = data.doubts.findIndex((doubt) => !marks.has(doubt.id));
  const rows = byId("queue").children;
  if (place >= rows.length) addDoubts(place + DOUBTS_A_PAGE - rows.length);
  reveal(rows[place]);
}

function aboutDoubt(doubt) {
  const about = element("small", "", doubt.id);
  if (doubt.missed_in !== null) {
    const link = element("a", "", "see what was sent");
    link.href = hashOf(`${doubt.missed_in}misses`, { open: doubt.id });
    about.append(" · ", link);
  }
  const facts = [
    ["Last call", doubt.last_call],
    ["Previous tool", doubt.last_call ? "" : doubt.previous],
    ["Label", doubt.label],
    ["Why doubtful", doubt.reasons.join(" ")],
  ];
  const request = element("p", "request", data.texts[doubt.request] || "No request is logged.");
  return [request, about, pairs("facts", facts.filter(([, value]) => value))];
}

function doubtRow(doubt) {
  const choices = otherTools(stepsById.get(doubt.id));
  const tool = element("select", "", ...choices.map((name) => new Option(name, name)));
  tool.setAttribute("aria-label", "The right tool");
  tool.value = choices.includes(doubt.pick) ? doubt.pick : choices[0];
  const buttons = Object.fromEntries(Object.entries(VERDICTS).map(([verdict, name]) => [verdict, element("button", verdict, name)]));
  const undo = element("button", "undo", "Undo");
  const controls = element("div", "filters", buttons.right, element("span", "joined", buttons.wrong, tool), buttons.skip, undo);
  const effect = element("p", "notice", SKIP_EFFECT);
  const row = element("div", "doubt", ...aboutDoubt(doubt), controls, effect);
  row.tabIndex = 0;
  row.dataset.step = doubt.id;

  function show() {
    const mark = marks.get(doubt.id);
    for (const [verdict, button] of Object.entries(buttons)) button.setAttribute("aria-pressed", mark?.verdict === verdict);
    if (mark?.verdict === "wrong") tool.value = mark.tool;
    undo.disabled = !mark;
    effect.hidden = mark?.verdict !== "skip";
  }
  const mark = (verdict) => setMark(doubt.id, verdict && { verdict, tool: tool.value });
  function goTo(other) {
    other?.focus({ preventScroll: true });
    other?.scrollIntoView({ block: "nearest" });
  }
  const next = () => goTo(row.nextElementSibling ?? addDoubts());
  const actions = {
    r: () => { mark("right"); next(); },
    w: () => { mark("wrong"); tool.focus(); },
    x: () => { mark("skip"); next(); },
    u: () => { goTo(row); mark(null); },
    j: next,
    k: () => goTo(row.previousElementSibling),
  };
  for (const [verdict, button] of Object.entries(buttons)) button.addEventListener("click", () => mark(verdict));
  undo.addEventListener("click", actions.u);
  tool.addEventListener("change", () => mark("wrong"));
  row.addEventListener("keydown", (event) => {
    // In the list of tools, letters choose a tool.
    const action = event.target === tool ? { Enter: next }[event.key] : actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  markShowers.set(doubt.id, show);
  show();
  return row;
}

function startLabels() {
  loadMarks();
  addDoubts();
  showTally();
  byId("more-doubts").addEventListener("click", () => addDoubts().focus());
  byId("resume").addEventListener("click", resume);
  byId("download").addEventListener("click", downloadMarks);
  byId("stranded-marks").querySelector("button").addEventListener("click", () => {
    forgetStrandedMarks();
    showTally();
  });
  addEventListener("storage", () => {
    if (isStored) loadMarks();
    showMarks();
  });
  addEventListener("beforeunload", (event) => {
    if (!isStored && !isDownloaded && marks.size) event.preventDefault();
  });
}
