// One slice on a canvas: its image, uncertainty, contours and scale.

import { cohort } from "data";
import { eachRun, outline } from "outlines";

const LEAST_FIELD_MM = 110;
const ROUND_LENGTHS = [1, 2, 5, 10, 20, 50, 100, 200];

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

/** `matrix` is from the pixels of `images` to the canvas's. */
export function drawImage(context, matrix, images, frame, slice, look) {
  const grey = (level) => [...Array(3).fill(255 * ((level - look.level) / look.window + 0.5)), 255];
  const heat = (level) => [90 + level, level / 2, 255, 1.2 * level - 12];
  context.setTransform(matrix);
  context.imageSmoothingQuality = "high";
  const layers = [[images.greys[frame], grey], [look.uncertainty && images.uncertainty[frame], heat]];
  for (const [sheet, colourOf] of layers) {
    if (sheet) context.drawImage(picture(images, sheet, slice, colourOf), images.box[1], images.box[0]);
  }
  context.resetTransform();
}

function drawContours(context, matrix, { structures, shape, masks, guesses }, frame, slice, look) {
  const pathOf = (runs, names) => {
    const path = new Path2D();
    path.addPath(outline(runs, names.map((name) => structures.indexOf(name) + 1), shape), matrix);
    return path;
  };
  // A wall is outlined on its outside alone, and what it has within it is drawn over that.
  for (const name of structures.toSorted((a, b) => (a in cohort.within) - (b in cohort.within))) {
    const [colour, runs] = [cohort.colours[name] ?? "#ffffff", masks[frame][slice]];
    Object.assign(context, { strokeStyle: colour, fillStyle: `${colour}40` });
    if (look.fill || name === look.tinted) context.fill(pathOf(runs, [name]), "evenodd");
    if (look.contours && look.leftOut && guesses) {
      context.setLineDash([2 * context.lineWidth, 3 * context.lineWidth]);
      context.stroke(pathOf(guesses[frame][slice], [name]));
      context.setLineDash([]);
    }
    if (look.contours) context.stroke(pathOf(runs, structures.filter((x) => x === name || cohort.within[x] === name)));
  }
}

/** On a dark ground, so that it can be read over any tissue. */
export function write(context, text, x, y, align = "left") {
  context.textAlign = align;
  const { width, fontBoundingBoxAscent: above, fontBoundingBoxDescent: below } = context.measureText(text);
  context.fillStyle = "#000000b0";
  context.fillRect(x - (align === "right" ? width : 0) - below, y - above, width + 2 * below, above + below);
  context.fillStyle = "white";
  context.fillText(text, x, y);
}

export function drawScale(context, scan, field, unit = 13 * devicePixelRatio) {
  const { width, height } = context.canvas;
  const length = ROUND_LENGTHS.findLast((mm) => mm < field.side / 4) ?? 1;
  const pixels = (length * Math.min(width, height)) / field.side;
  context.font = `${unit}px system-ui, sans-serif`;
  write(context, scan.sized ? `${length} mm` : "no voxel size", width - unit, height - 1.3 * unit, "right");
  const bar = [width - unit - pixels, height - 0.8 * unit, pixels, unit / 5];
  if (!scan.sized) return;
  Object.assign(context, { strokeStyle: "black" }).strokeRect(...bar);
  context.fillRect(...bar);
}

/** `look` has the `field`, `window` and `level`, a `tinted` structure, and which layers to draw. */
export function drawSlice(canvas, scan, frame, slice, look) {
  const [context, matrix] = [canvas.getContext("2d"), placement(canvas, scan, look.field)];
  context.reset();
  context.fillRect(0, 0, canvas.width, canvas.height);
  if (slice >= scan.shape[1]) return context;
  if (scan.images) drawImage(context, matrix, scan.images, frame, slice, look);
  Object.assign(context, { lineWidth: Math.max(2, Math.min(canvas.width, canvas.height) / 420), lineJoin: "round" });
  drawContours(context, matrix, scan, frame, slice, look);
  return context;
}
