// Building the page. Text only ever becomes text nodes, so no name can become markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter((child) => child !== false && child != null));
  return node;
}

export const element = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const range = (length) => Array.from({ length }, (_, n) => n);

/** Clears a canvas, and gives it a pixel for each of the screen's. */
export function fit(canvas) {
  const sides = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = sides.map((side) => Math.max(1, Math.round(side * devicePixelRatio)));
  return canvas.getContext("2d");
}

/** Where a pointer is, in the coordinates that `matrix` takes to the canvas's. */
export function pointOf(event, canvas, matrix) {
  const box = canvas.getBoundingClientRect();
  const x = ((event.clientX - box.left) * canvas.width) / box.width;
  const y = ((event.clientY - box.top) * canvas.height) / box.height;
  return matrix.inverse().transformPoint({ x, y });
}
