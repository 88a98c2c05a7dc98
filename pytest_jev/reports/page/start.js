const missLists = data.routers.filter((router) => router.misses.length).map((router) => new MissList(router));
const flips = [...document.querySelectorAll(".flip")];
// Where the reader was on following a link, by the key in that entry of the history.
const departures = new Map();

// Of several routers, one's sections are shown at a time.
function showRouter(key) {
  for (const part of document.querySelectorAll("[data-router]")) {
    if (part.matches("a")) part.setAttribute("aria-current", part.dataset.router === key);
    else part.hidden = part.dataset.router !== key;
  }
}

// Opens what the address names. Gives the element to show, and what of the address no longer applies.
function openAddress() {
  const { section, values } = address();
  const place = byId(section);
  const wanted = values.get("open");
  const router = place?.closest("[data-router]");
  if (router) showRouter(router.dataset.router);
  const flip = flips.find((each) => each.dataset.step === wanted && place?.contains(each));
  for (const each of flips) each.open = each === flip;
  let found = null;
  for (const list of missLists) {
    if (list.section === section) found = list.restore(values);
    else list.restore(new URLSearchParams());
  }
  if (found) return { target: found.target ?? place, lost: found.lost };
  if (section && !place) return { lost: [`This report has no section ${section}.`] };
  if (values.size && !flip) return { target: place, lost: [`${wanted ?? "What it names"} is not listed here in this run.`] };
  return { target: flip ?? place, lost: [] };
}

function followAddress() {
  const { target, lost } = openAddress();
  byId("lost-link").textContent = ["This link no longer applies.", ...lost].join(" ");
  byId("lost-link").hidden = !lost.length;
  measureBars();
  const departure = departures.get(history.state);
  if (departure?.anchor.isConnected) {
    showRouter(departure.router);
    departure.anchor.closest(".flip a")?.closest(".flip").toggleAttribute("open", true);
    departure.anchor.focus({ preventScroll: true });
    scrollBy(0, departure.anchor.getBoundingClientRect().top - departure.top);
  } else if (target) reveal(target);
}

function onLink(link) {
  // A link to where the address already is fires no event, and should still lead there.
  if (link.hash === location.hash) {
    history.replaceState(null, "");
    followAddress();
    return;
  }
  // From the bar, Back returns to the step that the address has open.
  if (!link.closest("main") && address().values.has("open")) return;
  const anchor = link.closest("main") ? link : document.elementFromPoint(innerWidth / 2, innerHeight / 2);
  const key = `${performance.timeOrigin} ${departures.size}`;
  const router = document.querySelector(".router:not([hidden])")?.dataset.router;
  departures.set(key, { anchor, router, top: anchor.getBoundingClientRect().top });
  history.replaceState(key, "");
}

// The bars that stay in view wrap on a narrow screen, and must hide nothing that is scrolled to.
function measureBars() {
  const style = document.documentElement.style;
  style.scrollPaddingTop = `${document.querySelector("nav").offsetHeight + 8}px`;
  style.setProperty("--tally", `${byId("tally")?.offsetHeight ?? 0}px`);
}

// Marks what goes on out of view, so that the style can give a cue.
function watchOverflow(box) {
  const update = () => {
    box.classList.toggle("more-right", box.scrollLeft + box.clientWidth < box.scrollWidth - 2);
    box.classList.toggle("more-below", box.scrollTop + box.clientHeight < box.scrollHeight - 2);
  };
  box.addEventListener("scroll", update);
  new ResizeObserver(update).observe(box);
}

if (data.steps.length) startLabels();
for (const flip of flips) {
  const { answer } = flip.dataset;
  if (answer) flip.addEventListener("toggle", () => flip.append(answerBox(JSON.parse(answer))), { once: true });
  followOpening(flip, flip.closest("section").id, () => ({}));
}
showRouter(data.first_router);
document.querySelectorAll(".sideways").forEach(watchOverflow);
for (const bar of document.querySelectorAll("nav, #tally")) new ResizeObserver(measureBars).observe(bar);
addEventListener("hashchange", followAddress);
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (link) onLink(link);
});
followAddress();
