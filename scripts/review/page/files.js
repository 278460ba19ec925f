// A subject's images and masks, which are loaded when it is opened.

import { addressOf, cohort, visitsOf } from "data";
import { element } from "dom";

const files = new Map(Object.entries(cohort.files ?? {})); // a saved subject brings its own
const decoded = new Map();
window.uavitLoaded = (name, content) => files.set(name, content);

export const filesOf = (subject) => subject.scans.flatMap((x) => [x.images, x.masks, x.axes]).filter(Boolean);

/** A page that is opened from a disk may load only scripts. */
async function runFile(name) {
  const script = element("script", { src: name });
  await new Promise((done) => {
    script.onload = script.onerror = done;
    document.head.append(script);
  });
  script.remove();
}

/** What a server sends is never run: once it has stopped, anyone on this computer may answer at its port. */
async function readFile(name) {
  const text = await (await fetch(addressOf(name))).text();
  files.set(...JSON.parse(`[${text.slice("uavitLoaded(".length, text.lastIndexOf(")"))}]`));
}

export async function loadFile(name) {
  if (!files.has(name) && !cohort.files) await (cohort.editable ? readFile : runFile)(name).catch(() => null);
  return files.get(name);
}

async function greyLevels(source) {
  const image = element("img", { src: source });
  await image.decode();
  const context = new OffscreenCanvas(image.width, image.height).getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0);
  const { data } = context.getImageData(0, 0, image.width, image.height);
  const levels = new Uint8Array(data.length / 4);
  for (let n = 0; n < levels.length; n++) levels[n] = data[4 * n];
  return { levels, width: image.width };
}

async function decode(images) {
  const [greys, uncertainty] = await Promise.all(
    [images.greys, images.uncertainty ?? []].map((sources) => Promise.all(sources.map(greyLevels))),
  );
  return { ...images, greys, uncertainty };
}

/** The sets of images in a file. One that could not be loaded has none, and is asked for again next time. */
async function loadImages(name) {
  const content = name && (await loadFile(name));
  if (content && !decoded.has(name)) decoded.set(name, Promise.all([content].flat().map(decode)));
  return decoded.get(name) ?? [];
}

/** Its `scans`, each its masks with its `images` or else null, and its `axes`. Other patients' are let go. */
export async function loadViews(subject) {
  const wanted = [subject, ...visitsOf(subject)].flatMap(filesOf);
  for (const store of cohort.files ? [] : [files, decoded]) {
    for (const name of store.keys()) if (!wanted.includes(name)) store.delete(name);
  }
  const scans = subject.scans.map(async (scan) => {
    const [[images], masks] = await Promise.all([loadImages(scan.images), loadFile(scan.masks)]);
    return masks ? { ...masks, images } : null;
  });
  const axes = subject.scans.map((scan) => loadImages(scan.axes));
  return { scans: await Promise.all(scans), axes: (await Promise.all(axes)).flat() };
}
