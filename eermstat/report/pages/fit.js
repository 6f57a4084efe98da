function row(item, position) {
  const label = element("td", "", item.label, element("small", "", item.meaning ?? ""));
  const here = element("td", "number here", item.cells[position]);
  return element("tr", "", label, here, element("td", "number", item.cells[0]));
}

function weightRow(weight, position) {
  const [bar, tick] = [element("div", "bar"), element("div", "tick")];
  const size = 50 * weight.bars[position];
  Object.assign(bar.style, { left: `${50 + Math.min(size, 0)}%`, width: `${Math.abs(size)}%` });
  tick.style.left = `${50 + 50 * weight.bars[0]}%`;
  const node = row(weight, position);
  node.append(element("td", "bars", element("div", "track", bar, tick)));
  return node;
}

slide(data.markers.length, data.fitted, (position) => {
  Object.assign(find("#marker").style, data.markers[position]);
  find("#measures tbody").replaceChildren(...data.measures.map((measure) => row(measure, position)));
  find("#weights tbody").replaceChildren(...data.weights.map((weight) => weightRow(weight, position)));
});
