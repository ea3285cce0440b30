// Keeps a place such as {{ name }} in one piece, left to right, in a field of right-to-left text.
//
// A field holds no markup, so each place is put between Unicode's invisible isolates. They are never sent.

const ISOLATE = "\u2066";
const END_ISOLATE = "\u2069";
const PLACE = /\{\{.*?\}\}/g;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;

/** The fields that have been given isolates. */
const isolated = new WeakSet();

/**
 * Takes out our isolates, and leaves any pair that came with pasted text.
 * @param {string} text
 */
function withoutIsolates(text) {
  const rest = text.replace(/\u2066(?=\{)|(?<=\})\u2069/g, "");
  const hasPair = /[\u2066-\u2068].*\u2069/s.test(rest);
  return hasPair ? rest : rest.replace(/[\u2066\u2069]/g, "");
}

/**
 * Where a position in one text lies in another that differs from it only by isolates.
 * @param {number} position @param {string} from @param {string} to
 */
function samePosition(position, from, to) {
  /** @param {string | undefined} unit */
  const isMark = (unit) => unit === ISOLATE || unit === END_ISOLATE;
  let ahead = from
    .slice(0, position)
    .split("")
    .filter((unit) => !isMark(unit)).length;
  let at = 0;
  for (; at < to.length && (ahead > 0 || to[at] === END_ISOLATE); at++) {
    if (!isMark(to[at])) ahead--;
  }
  return at;
}

/** @param {EventTarget | null} field */
function isolatePlaces(field) {
  if (!(field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) || !field.dir) return;
  const shown = field.value;
  if (!isolated.has(field) && !(RIGHT_TO_LEFT.test(shown) && shown.includes("{{"))) return;
  isolated.add(field);

  const text = withoutIsolates(shown);
  const firstLetter = text.replace(PLACE, "").match(/\p{L}/u)?.[0] ?? "";
  field.dir = RIGHT_TO_LEFT.test(firstLetter) ? "rtl" : "auto";
  const wanted = RIGHT_TO_LEFT.test(text) ? text.replace(PLACE, `${ISOLATE}$&${END_ISOLATE}`) : text;
  if (wanted === shown) return;
  const caret = samePosition(field.selectionEnd ?? 0, shown, wanted);
  field.value = wanted;
  if (field === document.activeElement) field.setSelectionRange(caret, caret);
}

document.addEventListener("input", (event) => {
  // Putting back an isolate that has just been deleted would keep the caret from getting past it.
  const mustWait = event instanceof InputEvent && (event.isComposing || event.inputType.startsWith("delete"));
  if (!mustWait) isolatePlaces(event.target);
});
document.addEventListener("change", (event) => isolatePlaces(event.target));
document.addEventListener("formdata", (event) => {
  if (!(event instanceof FormDataEvent && event.target instanceof HTMLFormElement)) return;
  for (const field of event.target.elements) {
    const name = field.getAttribute("name");
    if (name && isolated.has(field))
      event.formData.set(name, withoutIsolates(String(event.formData.get(name))));
  }
});
for (const field of document.querySelectorAll("input, textarea")) isolatePlaces(field);
