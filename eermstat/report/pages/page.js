"use strict";
const all = (root, selector) => [...root.querySelectorAll(selector)];
const wordsOf = (text) => text.toLowerCase().match(/\p{N}+(?:[.,]\p{N}+)+|[\p{L}\p{M}\p{N}]+/gu) ?? [];

function showStop(slider) {
  const range = slider.querySelector("[type=range]");
  if (!range) return;
  for (const part of all(slider, "[data-stop]")) part.hidden = part.dataset.stop !== range.value;
  slider.querySelector(".control button").disabled = range.value === range.defaultValue;
}

// The words must stand together and in order. If no row has them whole, the last may be half typed.
function matches(texts, words) {
  const phrase = ` ${words.join(" ")}`;
  const lines = texts.map((text) => ` ${text.join(" ")} `);
  const whole = lines.map((line) => line.includes(`${phrase} `));
  return whole.includes(true) ? whole : lines.map((line) => line.includes(phrase));
}

// In an ordered list, a rule that is out of view may decide before one that is shown.
function hiddenBefore(rows) {
  const number = (row) => Number(row.cells[0].dataset.rank);
  const last = Math.max(...rows.filter((row) => !row.hidden).map(number));
  const before = rows.filter((row) => row.hidden).map(number).filter((each) => each < last).sort((a, b) => a - b);
  if (before.length === 0) return "";
  return before.length === 1
    ? `Rule ${before[0]} is hidden, and comes first: where it applies, no rule with a higher number decides.`
    : `Rules ${before.join(", ")} are hidden, and come first: where one applies, no rule with a higher number decides.`;
}

function showRows(table, search, select) {
  const rows = all(table, "tbody tr");
  const texts = rows.map((row) => wordsOf(all(row, "td:not(.number)").map((cell) => cell.textContent).join(" ")));
  const found = matches(texts, wordsOf(search.value));
  const byOutcome = select.selectedIndex > 0;
  rows.forEach((row, i) => (row.hidden = !found[i] || (byOutcome && row.dataset.outcome !== select.value)));
  // The controls are not printed, so this line says what they did.
  const filters = [search.value.trim() && `the words “${search.value.trim()}”`, byOutcome && `the outcome ${select.value}`];
  const applied = filters.filter(Boolean).join(" and ");
  const sorted = table.querySelector("[aria-sort]");
  table.previousElementSibling.textContent = [
    applied && `Showing ${rows.filter((row) => !row.hidden).length} of ${rows.length} rules: those with ${applied}.`,
    table.matches(".ordered") && hiddenBefore(rows),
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

function showTotal(card) {
  const answers = all(card, "input:checked");
  const total = answers.reduce((sum, answer) => sum + Number(answer.value), 0);
  const questions = all(card, "fieldset").length;
  const open = questions - answers.length;
  const verdict = JSON.parse(card.dataset.verdicts)[total];
  const caveat = open ? `With ${open} of ${questions} unanswered, which add nothing: ` : "";
  card.querySelector("output").textContent = answers.length ? caveat + verdict : "Choose the answers for a case.";
}

// Where a value lies among rising knots: 1.5 is halfway from the second to the third.
function placeAmong(knots, value) {
  const above = knots.findIndex((knot) => knot >= value);
  if (above <= 0) return above === 0 ? 0 : knots.length - 1;
  return above - (knots[above] - value) / (knots[above] - knots[above - 1]);
}

// A table has an axis for each place, and a list of numbers in each cell.
function lookUp(table, [place, ...others]) {
  if (place === undefined) return table;
  const [below, above] = [Math.floor(place), Math.ceil(place)].map((at) => lookUp(table[at], others));
  return below.map((value, k) => value + (place % 1) * (above[k] - value));
}

const spell = (value, digits = 3) => value.toLocaleString("en", { maximumSignificantDigits: digits }).replace("-", "−");

function calculate(form) {
  const { knots, start, parts, curve, classes, sentence } = JSON.parse(form.dataset.model);
  const places = [];
  for (const [at, field] of all(form, "input, select").entries()) {
    if (field.placeholder && !field.value && !field.validity.badInput) {
      places.push(knots[at].length); // a missing value has the place after the last knot
      continue;
    }
    const [least, most] = [knots[at]?.[0], knots[at]?.at(-1)];
    if (knots[at] && !(least <= field.valueAsNumber && field.valueAsNumber <= most)) {
      const name = field.previousElementSibling.textContent;
      return `For ${name}, give a number from ${spell(least, 6)} to ${spell(most, 6)}, as in the cases on record.`;
    }
    places.push(knots[at] ? placeAmong(knots[at], field.valueAsNumber) : field.selectedIndex);
  }
  const added = parts.map((part) => lookUp(part.table, part.questions.map((at) => places[at])));
  const totals = start.map((first, k) => added.reduce((sum, amounts) => sum + amounts[k], first));
  if (classes.length) {
    const odds = totals.map((total) => Math.exp(total - Math.max(...totals)));
    const whole = odds.reduce((sum, each) => sum + each);
    return sentence.join(classes.map((name, k) => `${name} ${((100 * odds[k]) / whole).toFixed(1)}%`).join(", "));
  }
  const [result] = curve ? lookUp(curve[1].map((each) => [each]), [placeAmong(curve[0], totals[0])]) : totals;
  return sentence.join(spell(result));
}

// What is shown always follows from the controls, so it agrees with whatever the browser restores on Back.
function show() {
  for (const select of all(document, "select")) select.previousElementSibling.textContent = select.selectedOptions[0].text;
  all(document, ".slider").forEach(showStop);
  all(document, ".scorecard").forEach(showTotal);
  for (const form of all(document, ".calculator")) form.querySelector("output").textContent = calculate(form);
  for (const filters of all(document, ".filters")) {
    for (const table of all(filters.parentElement, "table.sortable")) showRows(table, ...all(filters, "input, select"));
  }
}

for (const control of all(document, ".control, .filters, .tally, .calculator")) control.hidden = false;
for (const button of all(document, "th button")) {
  button.disabled = false;
  button.addEventListener("click", () => sort(button.closest("table"), button.parentElement));
}
for (const button of all(document, ".control button")) {
  const range = button.parentElement.querySelector("input");
  button.addEventListener("click", () => (range.value = range.defaultValue));
}
addEventListener("submit", (event) => event.preventDefault());
addEventListener("reset", () => setTimeout(show));
for (const event of ["input", "click", "pageshow"]) addEventListener(event, show);
show();
