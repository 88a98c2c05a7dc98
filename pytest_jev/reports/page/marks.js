// The reader's marks on labels, by step id: {verdict: "right" | "wrong" | "skip", tool}.
// The browser stores them for the whole project, so a mark from an earlier report reaches this one's download.
const NO_TOOL = "no_tool";
const KEY_START = "jev-routing mark ";
const marks = new Map();
// Stored marks that this report cannot apply: {key, id, why}.
let strandedMarks = [];
let isStored = true;
let isDownloaded = true;

const stepsById = new Map(
  data.steps.map(([id, fingerprint, labels, catalog, forbidden, reviewed]) => [id, { id, fingerprint, labels, catalog, forbidden, reviewed }]),
);
const skippedIds = new Set(data.skipped);

// A mark is of one step under one label. With a key each, no tab undoes another's marks.
const markKey = (step) => KEY_START + JSON.stringify([data.project, step.id, step.fingerprint, step.labels]);

// A sandboxed frame has no storage, and a full one takes no more.
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    isStored = false;
  }
}

function otherTools(step) {
  const idle = [...step.forbidden, ...(step.labels.length > 1 ? [] : step.labels)];
  return [...data.tools[step.catalog], NO_TOOL].filter((name) => !idle.includes(name));
}

// Whether the case files already say what the mark does.
function isApplied(id, mark, key) {
  const step = stepsById.get(id);
  if (!step) return skippedIds.has(id);
  if (mark.verdict === "right") return step.reviewed;
  return mark.verdict === "wrong" && key !== markKey(step) && step.labels.join() === mark.tool;
}

function whyStranded(id, mark, key) {
  const step = stepsById.get(id);
  if (!step) return "is not in this run";
  if (key !== markKey(step)) return "was edited after you marked it";
  if (mark.verdict === "wrong" && !otherTools(step).includes(mark.tool)) return `can no longer expect ${mark.tool}`;
  return null;
}

function loadMarks() {
  withStorage((storage) => {
    marks.clear();
    strandedMarks = [];
    for (const key of Object.keys(storage).filter((each) => each.startsWith(KEY_START)).sort()) {
      const [project, id] = JSON.parse(key.slice(KEY_START.length));
      const mark = JSON.parse(storage.getItem(key));
      if (project !== data.project || isApplied(id, mark, key)) continue;
      const why = whyStranded(id, mark, key);
      if (why) strandedMarks.push({ key, id, why });
      else marks.set(id, mark);
    }
  });
}

function storeMark(id, mark) {
  const key = markKey(stepsById.get(id));
  if (mark) marks.set(id, mark);
  else marks.delete(id);
  isDownloaded = false;
  withStorage((storage) => (mark ? storage.setItem(key, JSON.stringify(mark)) : storage.removeItem(key)));
}

// A step that was marked again needs no word about its older mark.
const marksLeftOut = () => strandedMarks.filter(({ id }) => !marks.has(id));

function forgetStrandedMarks() {
  withStorage((storage) => strandedMarks.forEach(({ key }) => storage.removeItem(key)));
  strandedMarks = [];
}

function csvCell(text) {
  // A spreadsheet would run these as formulas. relabel takes the apostrophe off again.
  const guarded = /^\s*[=+\-@']/.test(text) ? `'${text}` : text;
  return /[",;\r\n]/.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
}

function csvRow(step) {
  const { verdict, tool } = marks.get(step.id);
  if (verdict === "skip") return [step.id, "", "yes"];
  const none = data.tools[step.catalog].includes("none") ? NO_TOOL : "none";
  const tools = verdict === "right" ? step.labels : [tool];
  return [step.id, tools.map((name) => (name === NO_TOOL ? none : name)).join(", "), ""];
}

function downloadMarks() {
  const marked = [...stepsById.values()].filter((step) => marks.has(step.id));
  const rows = [["step", "expect", "skip"], ...marked.map(csvRow)];
  // The byte order mark tells a spreadsheet that this is UTF-8.
  const text = "\ufeff" + rows.map((row) => row.map(csvCell).join(",") + "\r\n").join("");
  const link = element("a", "");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = "labels.csv";
  link.click();
  isDownloaded = true;
}
