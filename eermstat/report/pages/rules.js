let cut;
let sorting = { header: null, sign: 1 };
const column = (of, header) => of.columns.find((candidate) => candidate.header === header);
const align = (of) => (of.numeric ? "number" : "");

function heading(of) {
  const button = element("button", "", of.header);
  button.addEventListener("click", () => {
    const firstSign = of.numeric ? -1 : 1;
    sorting = { header: of.header, sign: sorting.header === of.header ? -sorting.sign : firstSign };
    showRules();
  });
  return element("th", align(of), button);
}

function showRules() {
  const words = find("#search").value.toLowerCase().split(/\s+/);
  const outcome = find("#outcome").value;
  const all = [...(cut.columns[0]?.cells ?? []).keys()];
  const shown = all.filter((i) => {
    const text = cut.columns.map((of) => (of.numeric ? "" : of.cells[i])).join(" ").toLowerCase();
    return words.every((word) => text.includes(word)) && (!outcome || column(cut, "outcome").cells[i] === outcome);
  });
  const ranks = column(cut, sorting.header)?.ranks;
  if (ranks) shown.sort((a, b) => !ranks[a] - !ranks[b] || sorting.sign * (ranks[a] - ranks[b]));
  document.querySelectorAll("#rules th").forEach((th) => {
    th.ariaSort = th.textContent !== sorting.header ? null : sorting.sign > 0 ? "ascending" : "descending";
  });
  const row = (i) => element("tr", "", ...cut.columns.map((of) => element("td", align(of), of.cells[i])));
  find("#rules tbody").replaceChildren(...shown.map(row));
  find("#count").textContent = `${shown.length} of ${all.length} shown`;
}

const outcomes = new Set(data.cuts.flatMap((each) => column(each, "outcome")?.cells ?? []));
find("#outcome").append(...[...outcomes].sort().map((outcome) => new Option(outcome, outcome)));
find("#outcome").hidden = outcomes.size === 0;
find("#cutting").hidden = data.cuts.length === 1;
for (const [name, meaning] of data.meanings) find("#meanings").append(" ", element("b", "", name), `: ${meaning}.`);
for (const control of ["#search", "#outcome"]) find(control).addEventListener("input", showRules);

slide(data.cuts.length, data.chosen, (position) => {
  cut = data.cuts[position];
  find("#line").hidden = !cut.line;
  Object.assign(find("#line").style, cut.line);
  const fact = ([label, value]) => element("div", "", element("dt", "", label), element("dd", "", value));
  find("#facts").replaceChildren(...cut.facts.map(fact));
  find("#rules thead tr").replaceChildren(...cut.columns.map(heading));
  showRules();
});
