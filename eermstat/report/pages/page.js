"use strict";
const all = (root, selector) => [...root.querySelectorAll(selector)];
const wordsOf = (text) => text.toLowerCase().match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];

function showStop(slider) {
  const range = slider.querySelector("[type=range]");
  if (!range) return;
  for (const part of all(slider, "[data-stop]")) part.hidden = part.dataset.stop !== range.value;
  slider.querySelector(".control button").disabled = range.value === range.defaultValue;
}

// A word finds that whole word. One that no row has may be half typed, and finds the words that it begins.
function showRows(table, search, select) {
  const rows = all(table, "tbody tr");
  const texts = rows.map((row) => wordsOf(all(row, "td:not(.number)").map((cell) => cell.textContent).join(" ")));
  const known = new Set(texts.flat());
  const finds = (text, word) => text.some((each) => (known.has(word) ? each === word : each.startsWith(word)));
  const byOutcome = select.selectedIndex > 0;
  rows.forEach((row, i) => {
    const found = wordsOf(search.value).every((word) => finds(texts[i], word));
    row.hidden = !found || (byOutcome && row.dataset.outcome !== select.value);
  });
  // The controls are not printed, so this line says what they did.
  const filters = [search.value.trim() && `the words “${search.value.trim()}”`, byOutcome && `the outcome ${select.value}`];
  const applied = filters.filter(Boolean).join(" and ");
  const sorted = table.querySelector("[aria-sort]");
  table.previousElementSibling.textContent = [
    applied && `Showing ${rows.filter((row) => !row.hidden).length} of ${rows.length} rules: those with ${applied}.`,
    sorted && `Sorted by “${sorted.textContent}”. The rules keep their numbers.`,
  ].filter(Boolean).join(" ");
}

function sort(table, heading) {
  const first = heading.matches(".number:not(:first-child)") ? "descending" : "ascending";
  const order = heading.ariaSort === first ? { ascending: "descending", descending: "ascending" }[first] : first;
  for (const each of all(table, "th")) each.ariaSort = each === heading ? order : null;
  const rank = (row) => Number(row.cells[heading.cellIndex].dataset.rank);
  const sign = order === "ascending" ? 1 : -1;
  table.tBodies[0].append(...all(table, "tbody tr").sort((a, b) => !rank(a) - !rank(b) || sign * (rank(a) - rank(b))));
}

// What is shown always follows from the controls, so it agrees with whatever the browser restores on Back.
function show() {
  all(document, ".slider").forEach(showStop);
  for (const filters of all(document, ".filters")) {
    for (const table of all(filters.parentElement, "table.sortable")) showRows(table, ...filters.children);
  }
}

for (const control of all(document, ".control, .filters")) control.hidden = false;
for (const button of all(document, "th button")) {
  button.disabled = false;
  button.addEventListener("click", () => sort(button.closest("table"), button.parentElement));
}
for (const button of all(document, ".control button")) {
  const range = button.parentElement.querySelector("input");
  button.addEventListener("click", () => (range.value = range.defaultValue));
}
for (const event of ["input", "click", "pageshow"]) addEventListener(event, show);
show();
