// From a slice of a mask to smooth outlines. A mask is runs along its rows: a start, a length and a value each.

const PASSES = 4; // of smoothing, which blur an outline by about a pixel
const known = new WeakMap();

export function* eachRun(runs = []) {
  for (let n = 0; n < runs.length; n += 3) yield runs.slice(n, n + 3);
}

export const holds = (runs, value) => [...eachRun(runs)].some((run) => run[2] === value);

export function valueAt(runs, pixel) {
  let [low, high] = [0, runs.length / 3];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (runs[3 * middle] + runs[3 * middle + 1] <= pixel) low = middle + 1;
    else high = middle;
  }
  return runs[3 * low] <= pixel ? runs[3 * low + 2] : 0;
}

/** The closed walks along the edges of the pixels that have one of `values`, as the middles of those edges. */
function borders(runs, values, [, , rows, columns]) {
  const stride = columns + 2; // with a margin, so that a border closes at the image's edge
  const [inside, walked] = [0, 0].map(() => new Uint8Array((rows + 2) * stride));
  for (const [start, length, value] of eachRun(runs)) {
    for (let n = start; n < start + length && values.includes(value); n++) {
      inside[(Math.floor(n / columns) + 1) * stride + (n % columns) + 1] = 1;
    }
  }
  const ways = [-stride, 1, stride, -1]; // up, right, down, left
  const middles = [[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]];
  const loops = [];
  for (let first = inside.indexOf(1); first >= 0; first = inside.indexOf(1, first + 1)) {
    if (inside[first - stride] || walked[first]) continue; // each loop has an upper edge of some pixel
    const loop = [];
    let [at, side] = [first, 0];
    do {
      if (side === 0) walked[at] = 1;
      loop.push([(at % stride) - 1 + middles[side][0], Math.floor(at / stride) - 1 + middles[side][1]]);
      const ahead = at + ways[(side + 1) % 4];
      if (inside[ahead + ways[side]]) [at, side] = [ahead + ways[side], (side + 3) % 4];
      else if (inside[ahead]) at = ahead;
      else side = (side + 1) % 4;
    } while (at !== first || side !== 0);
    loops.push(loop);
  }
  return loops;
}

/** A small loop is smoothed less, so that a speck or a pinhole stays in sight. */
function smoothed(loop) {
  for (let pass = 0; pass < Math.min(PASSES, (loop.length - 8) / 6); pass++) {
    loop = loop.map((point, n, all) => {
      return point.map((own, axis) => (all.at(n - 1)[axis] + 2 * own + all[(n + 1) % all.length][axis]) / 4);
    });
  }
  return loop;
}

/** In the slice's pixels. */
export function outline(runs, values, shape) {
  if (!known.has(runs)) known.set(runs, {});
  return (known.get(runs)[values] ??= borders(runs, values, shape).reduce((path, loop) => {
    smoothed(loop).forEach((point, n) => path[n ? "lineTo" : "moveTo"](...point));
    path.closePath();
    return path;
  }, new Path2D()));
}
