// What a reader would see go wrong with a page's text, at the first, last and own stop of each slider.
() => {
  const found = new Set();
  const all = (root, selector) => [...root.querySelectorAll(selector)];
  const shared = (a, b) =>
    Math.min(Math.min(a.right, b.right) - Math.max(a.left, b.left), Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top));
  const within = (a, b) => a.left > b.left - 1 && a.right < b.right + 1 && a.top > b.top - 1 && a.bottom < b.bottom + 1;
  const boxesOf = (node, start, end) => {
    const range = document.createRange();
    range.setStart(node, start);
    range.setEnd(node, end);
    return [...range.getClientRects()].filter((box) => box.width > 0);
  };
  // A line's box is taller than its letters, so a sixth is taken from either side.
  const inked = ({ left, right, top, bottom, width, height }, upright) => {
    const [x, y] = upright ? [width / 6, 0] : [0, height / 6];
    return { left: left + x, right: right - x, top: top + y, bottom: bottom - y };
  };
  const luminance = (colour) =>
    colour.match(/[\d.]+/g).slice(0, 3).map((c) => (c <= 10 ? c / 3294 : ((c / 255 + 0.055) / 1.055) ** 2.4))
      .reduce((sum, c, at) => sum + c * [0.2126, 0.7152, 0.0722][at], 0);
  const behind = (element) => {
    const colour = element ? getComputedStyle(element).backgroundColor : "rgb(255, 255, 255)";
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  const contrast = (colour, element) => {
    const [dim, bright] = [colour, behind(element)].map(luminance).sort((a, b) => a - b);
    return (bright + 0.05) / (dim + 0.05);
  };

  function check(root) {
    const pieces = [];
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    for (let node; (node = walker.nextNode()); ) {
      const [element, text] = [node.parentElement, node.data.trim()];
      if (!text || element.closest("option") || !element.checkVisibility()) continue;
      const plot = element.closest("svg");
      const style = getComputedStyle(element);
      if (contrast(plot ? style.fill : style.color, element) < 4.5 && !element.matches(":disabled")) found.add(`faint: ${text}`);
      const size = parseFloat(style.fontSize) * (plot ? plot.getScreenCTM().a : 1);
      if (size < (plot ? 8.5 : 7)) found.add(`small: ${text}`);
      const frame = (plot ?? element.closest("td, th, button, label, section, main")).getBoundingClientRect();
      for (const box of plot ? [element.getBoundingClientRect()] : boxesOf(node, 0, node.length)) {
        const ink = inked(box, plot && /rotate\(-90/.test(element.getAttribute("transform")));
        if (!within(ink, frame) || box.left < 0 || box.right > innerWidth) found.add(`clipped: ${text}`);
        pieces.push({ ...ink, text, node });
        // The patch that clips the curves is the area of the axes.
        for (const area of plot ? all(plot, "clipPath rect") : []) {
          const [x, y, width, height] = ["x", "y", "width", "height"].map((name) => area.getAttribute(name) * plot.getScreenCTM().a);
          const axes = { left: frame.left + x, top: frame.top + y, right: frame.left + x + width, bottom: frame.top + y + height };
          if (shared(ink, axes) > 0) found.add(`over the curves: ${text}`);
        }
      }
      for (const word of plot ? [] : node.data.matchAll(/(?<![\w.,])(?:[A-Za-z]{2,14}|\d[\d,.]{0,12}\d)(?!\w)/g)) {
        const tops = boxesOf(node, word.index, word.index + word[0].length).map((box) => Math.round(box.top));
        if (new Set(tops).size > 1) found.add(`broken: ${word[0]} in ${text}`);
      }
    }
    for (const control of all(root, "input, select").filter((each) => each.checkVisibility({ opacityProperty: true }))) {
      const { left, right, top, bottom } = control.getBoundingClientRect();
      if (right > innerWidth || (control.matches("input") && control.scrollWidth > control.clientWidth + 1)) found.add(`clipped: ${control.outerHTML}`);
      pieces.push({ left, right, top, bottom, text: control.tagName, node: control });
    }
    pieces.sort((a, b) => a.top - b.top);
    pieces.forEach((piece, at) => {
      for (let next = at + 1; pieces[next]?.top < piece.bottom; next++) {
        if (piece.node !== pieces[next].node && shared(piece, pieces[next]) > 0.5) found.add(`overlap: ${piece.text} | ${pieces[next].text}`);
      }
    });
  }

  // These bars are meant to float above what scrolls past them.
  for (const bar of all(document, ".control, .tally")) bar.style.position = "static";
  check(document.querySelector("main"));
  for (const range of all(document, "[type=range]")) {
    for (const value of [range.min, range.max, range.defaultValue]) {
      range.value = value;
      range.dispatchEvent(new Event("input", { bubbles: true }));
      if (value !== range.defaultValue) check(range.closest(".slider"));
    }
  }
  return [...found];
}
