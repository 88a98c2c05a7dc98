const flips = [...document.querySelectorAll(".flip")];

function followAddress() {
  const { section, values } = address();
  const missTarget = data.misses.length ? restoreMisses(section === "misses" ? values : new URLSearchParams()) : null;
  for (const flip of flips) flip.open = section === "what-changed" && flip.dataset.step === values.get("open");
  (missTarget ?? flips.find((flip) => flip.open) ?? byId(section))?.scrollIntoView();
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

if (data.misses.length) startMisses();
if (data.doubts.length) startLabels();
for (const flip of flips) rememberOpening(flip, "what-changed", flip.dataset.step, () => ({}));
document.querySelectorAll(".sideways").forEach(watchOverflow);
addEventListener("hashchange", followAddress);
// A link to where the address already is fires no event, and should still lead there.
addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && followAddress());
followAddress();
