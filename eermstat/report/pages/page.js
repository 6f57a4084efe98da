"use strict";
const find = (selector) => document.querySelector(selector);
const data = JSON.parse(find("#data").textContent);

// Strings are appended as text, so a name is never read as markup.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// Calls show(position) now, and whenever the slider moves or is sent back to its start.
function slide(positions, start, show) {
  const slider = find("#slider");
  const move = (position) => {
    slider.value = position;
    find("#reset").disabled = position === start;
    show(position);
  };
  slider.max = positions - 1;
  slider.addEventListener("input", () => move(slider.valueAsNumber));
  find("#reset").addEventListener("click", () => move(start));
  move(start);
}
