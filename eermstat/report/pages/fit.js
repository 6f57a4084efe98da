function card(measure, position) {
  const ordinary = element("small", "", `ordinary fit: ${measure.cells[0]}`);
  const value = element("dd", "", element("span", "", measure.cells[position]), ordinary);
  return element("div", "", element("dt", "", measure.label), value, element("small", "", measure.meaning));
}

function row(weight, position) {
  const [bar, tick] = [element("div", "bar"), element("div", "tick")];
  const size = 50 * weight.bars[position];
  Object.assign(bar.style, { left: `${50 + Math.min(size, 0)}%`, width: `${Math.abs(size)}%` });
  tick.style.left = `${50 + 50 * weight.bars[0]}%`;
  return element(
    "tr", "",
    element("td", "", weight.label),
    element("td", "number here", weight.cells[position]),
    element("td", "number", weight.cells[0]),
    element("td", "bars", element("div", "track", bar, tick)),
  );
}

slide(data.markers.length, data.fitted, (position) => {
  Object.assign(find("#marker").style, data.markers[position]);
  find("#measures").replaceChildren(...data.measures.map((measure) => card(measure, position)));
  find("#weights tbody").replaceChildren(...data.weights.map((weight) => row(weight, position)));
});
