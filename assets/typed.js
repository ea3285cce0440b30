// Keeps what was typed into a form while its user signs in again.
//
// It is kept in this tab alone, without passwords and phone numbers. The next page drops it, unless that page
// is a sign-in that leads back.

/** @typedef {{user: string, action: string, values: [string, string][], isInterrupted?: boolean}} Typed */

/** @param {Typed} typed */
function keep(typed) {
  sessionStorage.setItem("typed", JSON.stringify(typed));
}

/**
 * The fields to keep, if the form has any to type in. Hidden ones count: they say which version was seen.
 * @param {HTMLFormElement} form
 */
function fieldsToKeep(form) {
  const fields = [...form.elements]
    .filter(
      (it) =>
        it instanceof HTMLInputElement ||
        it instanceof HTMLTextAreaElement ||
        it instanceof HTMLSelectElement,
    )
    .filter((field) => field.name && !["password", "tel"].includes(field.type));
  return form.method === "post" && fields.some((field) => field.type !== "hidden") ? fields : [];
}

/** @param {Event} event */
function keepTyped({ target }) {
  const form = target instanceof Element ? target.closest("form") : null;
  const { user } = document.body.dataset;
  if (!form || !user || fieldsToKeep(form).length === 0) return;
  const names = new Set(fieldsToKeep(form).map((field) => field.name));
  const sent = [...new FormData(form)].filter(([name]) => names.has(name));
  keep({ user, action: form.action, values: sent.map(([name, value]) => [name, String(value)]) });
}

/** @param {Typed} typed */
function putBack({ action, values }) {
  const form = [...document.forms].find((it) => fieldsToKeep(it).length > 0 && it.action === action);
  if (!form) return;
  const sent = new URLSearchParams(values);
  for (const field of fieldsToKeep(form)) {
    if (field instanceof HTMLInputElement && ["checkbox", "radio"].includes(field.type)) {
      field.checked = sent.getAll(field.name).includes(field.value);
    } else {
      field.value = sent.get(field.name) ?? field.value;
    }
    if (field.value) field.closest("details")?.toggleAttribute("open", true);
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

function resumeTyping() {
  /** @type {Typed | null} */
  const typed = JSON.parse(sessionStorage.getItem("typed") ?? "null");
  sessionStorage.removeItem("typed");
  if (typed && document.getElementById("next")) keep({ ...typed, isInterrupted: true });
  else if (typed?.isInterrupted && typed.user === document.body.dataset.user) putBack(typed);
}

document.addEventListener("input", keepTyped);
document.addEventListener("submit", keepTyped);
resumeTyping();
