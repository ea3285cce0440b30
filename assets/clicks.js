// A double click is one action.
//
// By the time of its second click, the first has often brought a new page, with the opposite button in the
// same place. So the first click is remembered where the new page can find it.

const DOUBLE_CLICK_MS = 500;
/** Enough for a finger. */
const SAME_SPOT_PX = 16;
const LONGEST_BUSY_MS = 15000;

/**
 * Whether a click only repeats the last one. The browser counts a mouse's clicks at the user's own speed, but
 * not every browser counts taps.
 * @param {MouseEvent} click
 */
function isRepeat({ detail, clientX, clientY }) {
  /** @type {{at: number, x: number, y: number} | null} */
  const last = JSON.parse(sessionStorage.getItem("click") ?? "null");
  if (!last) return detail > 1;
  const isSoon = Math.abs(Date.now() - last.at) < DOUBLE_CLICK_MS;
  return detail > 1 || (isSoon && Math.hypot(clientX - last.x, clientY - last.y) < SAME_SPOT_PX);
}

document.addEventListener("click", (click) => {
  const isByKeyboard = click.detail === 0;
  if (isByKeyboard || !(click.target instanceof Element && click.target.closest("a, button"))) return;
  if (isRepeat(click)) return click.preventDefault();
  sessionStorage.setItem("click", JSON.stringify({ at: Date.now(), x: click.clientX, y: click.clientY }));
});

// While its answer is slow to come, a form is not sent again.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  // No event says that the user has stopped the request.
  setTimeout(() => form.removeAttribute("aria-busy"), LONGEST_BUSY_MS);
});
// The back button can bring a page back just as it was left.
window.addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});
