// The bull's-eye plots: the wall's thickness at ED and ES, and its thickening, in the 16 AHA segments.

import { byId, clamp, shape } from "dom";
import { onChange } from "state";

const RADII = [64, 48, 32, 9];
const LINE = 14;
const SIDES = ["anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral"];
const LEVELS = { basal: SIDES, mid: SIDES, apical: ["anterior", "septal", "inferior", "lateral"] };
const PLOTS = [
  { title: "At ED, mm", most: 20, hue: 210, decimals: 1 },
  { title: "At ES, mm", most: 20, hue: 210, decimals: 1 },
  { title: "Thickening, %", most: 100, hue: 30, decimals: 0 },
];
// In the order of their numbers, which run anticlockwise from the top.
const SEGMENTS = Object.entries(LEVELS).flatMap(([level, sides], ring) =>
  sides.map((side, n) => ({ name: `${level} ${side}`, ring, turn: n / sides.length, half: 0.5 / sides.length })),
);

const at = (radius, turn) => [-radius * Math.sin(2 * Math.PI * turn), -radius * Math.cos(2 * Math.PI * turn)];

function segment({ name, ring, turn, half }, number, value, reason, { most, hue, decimals }) {
  const [outer, inner] = RADII.slice(ring);
  const arc = (radius, way) => `A${radius} ${radius} 0 0 ${way < 0 ? 1 : 0} ${at(radius, turn + way * half)}`;
  const d = `M${at(outer, turn - half)}${arc(outer, 1)}L${at(inner, turn + half)}${arc(inner, -1)}Z`;
  const fill = value === null ? "#e3e7ec" : `hsl(${hue} 85% ${97 - 40 * clamp(value / most, 0, 1)}%)`;
  const [x, y] = at((outer + inner) / 2, turn);
  const slant = ring < 2 ? (((-360 * turn + 450) % 180) - 90).toFixed() : 0;
  const text = shape("text", { dy: 3.5, transform: `translate(${x} ${y})rotate(${slant})` }, value?.toFixed(decimals));
  const title = value === null ? `${number}: ${name}. Empty: ${reason}` : `${number}: ${name}`;
  return shape("g", {}, shape("title", {}, title), shape("path", { d, fill, stroke: "#8a94a0" }), text);
}

// A line for each reason, with the numbers of the segments that it holds for.
function reasons(segments) {
  const numbers = new Map();
  for (const [n, values] of segments.entries()) {
    const reason = values.at(-1);
    if (reason) numbers.set(reason, [...(numbers.get(reason) ?? []), n + 1]);
  }
  const listed = (own) => (own.length === segments.length ? "all" : own.join(", "));
  return [...numbers].flatMap(([reason, own]) => [`Grey in ${listed(own)}:`, reason]);
}

let shown = null;

function draw({ subject: { segments } }) {
  if (segments === shown) return;
  shown = segments;
  byId("segment-box").hidden = !segments.length;
  const plot = (style, column) =>
    shape(
      "g",
      { transform: `translate(${66 + 134 * column} 86)` },
      shape("text", { y: -73, "font-size": 12 }, style.title),
      segments.map((values, n) => segment(SEGMENTS[n], n + 1, values[column], values.at(-1), style)),
    );
  const lines = ["Anterior at the top, septum on the left, base outside", ...reasons(segments)];
  const key = lines.map((words, n) => shape("text", { x: 200, y: 172 + LINE * n, fill: "#505a66" }, words));
  byId("segments").setAttribute("viewBox", `0 0 400 ${168 + LINE * lines.length}`);
  byId("segments").replaceChildren(...PLOTS.map(plot), ...key);
}

export const startSegments = () => onChange((state) => state.subject && draw(state));
