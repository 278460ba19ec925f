// One slice on a canvas: its image, uncertainty, contours and scale.

import { cohort, eachRun } from "data";

const LEAST_FIELD_MM = 110;
const ROUND_LENGTHS = [1, 2, 5, 10, 20, 50, 100, 200];
// Marching squares: for each pattern of four pixels, the pairs of their edges' middles that a contour joins.
const [TOP, RIGHT, BOTTOM, LEFT] = [[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]];
const JOINS = [
  [], [LEFT, TOP], [TOP, RIGHT], [LEFT, RIGHT], [LEFT, BOTTOM], [TOP, BOTTOM], [TOP, LEFT, RIGHT, BOTTOM],
  [RIGHT, BOTTOM], [RIGHT, BOTTOM], [TOP, RIGHT, LEFT, BOTTOM], [TOP, BOTTOM], [LEFT, BOTTOM], [LEFT, RIGHT],
  [TOP, RIGHT], [LEFT, TOP], [],
];

/** A square around the structures of all of a subject's frames: its centre and its side, in mm. */
export function fieldOf(scans) {
  const [low, high] = [[Infinity, Infinity], [-Infinity, -Infinity]];
  let widest = 0;
  for (const { shape: [, , rows, columns], pixel_mm: [down, across], masks } of scans) {
    widest = Math.max(widest, rows * down, columns * across);
    for (const [start, length] of masks.flat().flatMap((runs) => [...eachRun(runs)])) {
      const [x, y] = [start % columns, Math.floor(start / columns)];
      [low[0], high[0]] = [Math.min(low[0], x * across), Math.max(high[0], Math.min(x + length, columns) * across)];
      [low[1], high[1]] = [Math.min(low[1], y * down), Math.max(high[1], (y + Math.ceil(length / columns)) * down)];
    }
  }
  if (low[0] > high[0]) {
    const { shape, pixel_mm: [down, across] } = scans[0];
    return { x: (shape[3] * across) / 2, y: (shape[2] * down) / 2, side: widest };
  }
  const side = Math.max(1.25 * Math.max(high[0] - low[0], high[1] - low[1]), Math.min(LEAST_FIELD_MM, widest));
  return { x: (low[0] + high[0]) / 2, y: (low[1] + high[1]) / 2, side };
}

/** From a scan's pixels to a canvas's. */
export function placement(canvas, scan, field) {
  const perMm = Math.min(canvas.width, canvas.height) / field.side;
  const [x, y] = [canvas.width / 2 - field.x * perMm, canvas.height / 2 - field.y * perMm];
  return new DOMMatrix([perMm * scan.pixel_mm[1], 0, 0, perMm * scan.pixel_mm[0], x, y]);
}

function picture({ box: [, , height, width], columns }, sheet, slice, colourOf) {
  const palette = new Uint32Array(Uint8ClampedArray.from({ length: 1024 }, (_, n) => colourOf(n >> 2)[n & 3]).buffer);
  const pixels = new ImageData(width, height);
  const colours = new Uint32Array(pixels.data.buffer);
  const corner = Math.floor(slice / columns) * height * sheet.width + (slice % columns) * width;
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) colours[y * width + x] = palette[sheet.levels[corner + y * sheet.width + x]];
  }
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

function outline(runs, values, [, , rows, columns], dashed) {
  const stride = columns + 2; // with a margin, so that a contour closes at the image's edge
  const [inside, cells, path] = [new Uint8Array((rows + 2) * stride), new Set(), new Path2D()];
  for (const [start, length, value] of eachRun(runs)) {
    for (let n = start; n < start + length && values.includes(value); n++) {
      inside[(Math.floor(n / columns) + 1) * stride + (n % columns) + 1] = 1;
    }
  }
  for (let at = inside.indexOf(1); at >= 0; at = inside.indexOf(1, at + 1)) {
    if (inside[at - 1] && inside[at + 1] && inside[at - stride] && inside[at + stride]) continue;
    for (const cell of [at, at - 1, at - stride, at - stride - 1]) cells.add(cell);
  }
  for (const cell of cells) {
    const [x, y] = [cell % stride, Math.floor(cell / stride)];
    if (dashed && (x + y) % 2) continue;
    const pattern = inside[cell] + 2 * inside[cell + 1] + 4 * inside[cell + stride] + 8 * inside[cell + stride + 1];
    JOINS[pattern].forEach(([right, down], n) => path[n % 2 ? "lineTo" : "moveTo"](x - 0.5 + right, y - 0.5 + down));
  }
  return path;
}

function drawContours(context, scan, frame, slice, matrix) {
  const { structures } = scan;
  // A wall is outlined on its outside alone, and what it has within it is drawn over that.
  const outerFirst = [...structures].sort((a, b) => (a in cohort.within) - (b in cohort.within));
  for (const [runs, dashed] of [[scan.guesses?.[frame][slice], true], [scan.masks[frame][slice], false]]) {
    for (const name of runs?.length ? outerFirst : []) {
      const parts = structures.filter((other) => other === name || (!dashed && cohort.within[other] === name));
      const path = new Path2D();
      path.addPath(outline(runs, parts.map((part) => structures.indexOf(part) + 1), scan.shape, dashed), matrix);
      context.strokeStyle = cohort.colours[name] ?? "white";
      context.stroke(path);
    }
  }
}

export function write(context, text, x, y, align = "left", colour = "white") {
  Object.assign(context, { textAlign: align, fillStyle: colour, shadowColor: "black", shadowBlur: 4 });
  context.fillText(text, x, y);
  context.shadowBlur = 0;
}

export function drawScale(context, scan, field, unit) {
  const { width, height } = context.canvas;
  const length = ROUND_LENGTHS.findLast((mm) => mm < field.side / 4) ?? 1;
  const pixels = (length * Math.min(width, height)) / field.side;
  write(context, scan.sized ? `${length} mm` : "no voxel size", width - unit, height - 1.7 * unit, "right");
  if (scan.sized) context.fillRect(width - unit - pixels, height - 1.2 * unit, pixels, unit / 5);
}

/** `look` has the `field`, `window`, `level`, and whether to draw `contours` and `uncertainty`. */
export function drawSlice(canvas, scan, frame, slice, look) {
  const context = canvas.getContext("2d");
  const [matrix, { images }] = [placement(canvas, scan, look.field), scan];
  context.reset();
  context.fillRect(0, 0, canvas.width, canvas.height);
  if (slice >= scan.shape[1]) return context;
  if (images) {
    context.setTransform(matrix);
    context.imageSmoothingQuality = "high";
    const grey = (level) => [...Array(3).fill(255 * ((level - look.level) / look.window + 0.5)), 255];
    const heat = (level) => [90 + level, level / 2, 255, 1.2 * level - 12];
    const layers = [[images.greys[frame], grey], [look.uncertainty && images.uncertainty[frame], heat]];
    for (const [sheet, colourOf] of layers) {
      if (sheet) context.drawImage(picture(images, sheet, slice, colourOf), images.box[1], images.box[0]);
    }
    context.resetTransform();
  }
  Object.assign(context, { lineWidth: Math.max(2, Math.min(canvas.width, canvas.height) / 420), lineCap: "round" });
  if (look.contours) drawContours(context, scan, frame, slice, matrix);
  return context;
}
