// The little that the server cannot do by itself. It renders everything; this script asks it again.

const REFRESH_MS = 1500;
const TYPING_PAUSE_MS = 150;

/** The browser's clock may be wrong, so countdowns go by the server's. */
const clockError = Date.now() - Number(document.body.dataset.now);

/**
 * Each live part as it was last served. One that comes back the same is left alone, with whatever has
 * been typed, opened or selected in it. So is one with a mistake to mend.
 */
const served = new Map(
  [...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]),
);

/**
 * Puts the live parts of an answer in place of the page's own, and returns the answer.
 * @param {string} html
 */
function show(html) {
  const answer = new DOMParser().parseFromString(html, "text/html");
  const focused = document.activeElement;
  const dialog = document.querySelector(":popover-open");
  for (const part of answer.querySelectorAll("[data-live]")) {
    const shown = document.getElementById(part.id);
    if (served.get(part.id) === part.outerHTML || shown?.querySelector("[aria-invalid]")) continue;
    served.set(part.id, part.outerHTML);
    shown?.replaceWith(part);
  }
  if (dialog && !dialog.isConnected) document.getElementById(dialog.id)?.showPopover();
  if (focused && !focused.isConnected) successor(focused)?.focus({ preventScroll: true });
  countDown();
  return answer;
}

/**
 * The control that stands for one that has been replaced. Resume does not stand for Pause.
 * @param {Element} old
 */
function successor(old) {
  const within = document.querySelector(":popover-open") ?? document;
  const isSame = (/** @type {Element} */ it) =>
    it.tagName === old.tagName && it.textContent === old.textContent;
  const found = old.id
    ? document.getElementById(old.id)
    : [...within.querySelectorAll("a, button")].find(isSame);
  return found instanceof HTMLElement ? found : null;
}

/** The sign-in that leads back to this page. */
const signIn = `/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`;

/**
 * Asks the server on behalf of the open page, and shows whether the sign-in has ended.
 * @param {string} address @param {RequestInit} [options]
 */
async function ask(address, options) {
  const response = await fetch(address, { ...options, headers: { "x-requested-with": "fanfare" } });
  const isSignedOut = new URL(response.url).pathname === "/sign-in";
  const notice = document.getElementById("signed-out");
  notice?.querySelector("a")?.setAttribute("href", signIn);
  notice?.toggleAttribute("hidden", !isSignedOut);
  return { response, isSignedOut };
}

/** Keeps a page current for as long as the server says that it is changing, and somebody is looking. */
async function refresh() {
  const offline = document.getElementById("offline");
  let changing = true;
  if (!document.hidden) {
    try {
      const { response, isSignedOut } = await ask(document.body.dataset.refresh ?? "");
      if (isSignedOut) return location.replace(signIn);
      // The job that was being watched leads on to its result.
      if (response.redirected) return location.replace(response.url);
      // What the page shows can no longer be done, and the answer says why.
      if ([409, 422].includes(response.status)) return location.replace(response.url);
      if (!response.ok) throw new Error(response.statusText);
      changing = "refresh" in show(await response.text()).body.dataset;
      offline?.toggleAttribute("hidden", true);
    } catch {
      offline?.toggleAttribute("hidden", false);
    }
  }
  if (changing) setTimeout(refresh, REFRESH_MS);
}

function countDown() {
  for (const time of document.querySelectorAll("[data-countdown]")) {
    const due = Date.parse(time.getAttribute("datetime") ?? "");
    const seconds = Math.ceil((due - Date.now() + clockError) / 1000);
    const days = Math.floor(seconds / 86400);
    const clock = new Date(Math.max(seconds, 0) * 1000).toISOString().slice(11, 19);
    time.textContent = seconds > 0 ? `in ${days > 0 ? `${days} d ` : ""}${clock}` : "now";
  }
}

/**
 * Shows what a form would come to, as it is filled in.
 * @param {HTMLFormElement} form
 */
function previewAsTyped(form) {
  let latest = new AbortController();
  form.addEventListener("input", () => {
    latest.abort();
    latest = new AbortController();
    const { signal } = latest;
    setTimeout(async () => {
      const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
      // Its address can hold the choices, so that a reload keeps them.
      if ("keep" in form.dataset) history.replaceState(history.state, "", `?${body}`);
      const offline = document.getElementById("offline");
      try {
        const { response, isSignedOut } = await ask(form.dataset.preview ?? "", {
          method: "POST",
          body,
          signal,
        });
        if (response.ok && !isSignedOut) show(await response.text());
        offline?.toggleAttribute("hidden", response.ok);
      } catch {
        // Unless it was overtaken by more typing, the server is out of reach.
        if (!signal.aborted) offline?.toggleAttribute("hidden", false);
      }
    }, TYPING_PAUSE_MS);
  });
}

/** A large upload that is turned away may only be cut off, with no status to say why. */
async function hasSignInEnded() {
  const answer = await ask("/account").catch(() => null);
  return answer?.isSignedOut ?? false;
}

/**
 * Sends the file that is chosen or dropped, and goes on to the page that reads it.
 * @param {HTMLElement} box
 */
function uploadWhenChosen(box) {
  const field = box.querySelector("input");
  const bar = box.querySelector("progress");
  const status = box.querySelector("output");
  if (!field || !bar || !status) return;

  for (const event of ["dragenter", "dragleave", "drop"]) {
    field.addEventListener(event, () => box.classList.toggle("over", event === "dragenter"));
  }
  field.addEventListener("change", () => {
    const file = field.files?.[0];
    if (!file) return;
    /** @param {boolean} busy @param {string} text */
    const report = (busy, text) => {
      field.disabled = busy;
      bar.hidden = !busy;
      status.textContent = text;
      status.classList.toggle("mistake", !busy);
    };

    // Unlike fetch, this reports how much has been sent.
    const request = new XMLHttpRequest();
    request.responseType = "json";
    request.upload.addEventListener("progress", ({ loaded, total }) => {
      bar.value = total > 0 ? loaded / total : 0;
    });
    request.addEventListener("loadend", async () => {
      field.value = "";
      if (request.status >= 200 && request.status < 300) {
        report(false, "");
        location.assign(`/uploads/${request.response.id}/${box.dataset.upload}`);
      } else if (await hasSignInEnded()) {
        report(false, "Sign in again, and then choose the file once more.");
      } else {
        report(false, request.response?.detail ?? "The upload was cut off. Choose the file again.");
      }
    });
    request.open("POST", `/api/v1/uploads?${new URLSearchParams({ name: file.name })}`);
    request.send(file);
    report(true, `Uploading ${file.name}`);
  });
}

for (const form of document.forms) {
  if (form.dataset.preview) previewAsTyped(form);
}
for (const box of document.querySelectorAll("[data-upload]")) {
  if (box instanceof HTMLElement) uploadWhenChosen(box);
}
if ("refresh" in document.body.dataset) setTimeout(refresh, REFRESH_MS);
// On a phone the menu is one line, and the present page may lie beyond its end.
const here = document.querySelector(".rail [aria-current]");
here?.parentElement?.scrollTo({ left: here.getBoundingClientRect().left - innerWidth / 3 });
countDown();
setInterval(countDown, 1000);
// Back and Reload then open the page's address, and do not offer to send a refused form again.
history.replaceState(history.state, "");
// A mistake is marked only until its field is changed.
document.addEventListener("input", ({ target }) => {
  if (!(target instanceof Element) || !target.ariaInvalid || target.closest("[data-live]")) return;
  target.removeAttribute("aria-invalid");
  document.getElementById("mistake")?.remove();
});
