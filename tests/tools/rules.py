"""What each of the teacher's rules is worth to its labels, by the true ones of the validation patients."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from unittest.mock import patch

import fire
import numpy as np
import torch
from torch.nn import functional as F

from scripts.core.anatomy import HEART, LV, RV, Anatomy, anatomy_of
from scripts.core.faults import report_plainly
from scripts.inference.model import Model
from scripts.inference.windows import Windows
from scripts.scans.entries import EntryReader
from scripts.scans.scan import Scan, by_subject
from scripts.scans.splits import split_scans
from scripts.training.batches import beat_labels as rules

TAU, VIEWS = 0.6, 2  # as in train.json


def variants(
    probabilities: torch.Tensor, scans: Sequence[Scan], anatomy: Anatomy
) -> Iterator[tuple[str, rules.Labels]]:
    blank = np.concatenate([scan.blank for scan in scans])

    def labels(**changes) -> rules.Labels:
        usual = {"slice_mm": scans[0].grid.slice_mm, "convex": anatomy.ventricles}
        return rules.beat_labels(probabilities.clone(), blank, anatomy=anatomy, **usual | changes)

    yield "all rules", labels()
    yield "no rule", labels(clean=False)
    yield "no descent", labels(slice_mm=None)
    yield "not convex", labels(convex=())
    with patch.object(rules, "DRAWN_FROM", 0.5):
        yield "ends from an even chance", labels()


def regions(labels: rules.Labels, truth: np.ndarray) -> dict[str, np.ndarray]:
    """Each is of the pixels that the teacher or the truth gives to the heart, or that a rule takes it to reach."""
    heart, doubted = (labels.mask > 0) | (truth > 0), labels.entropy >= TAU
    contradicted = np.broadcast_to(rules.contradicted(labels.mask == LV)[:, None, None], truth.shape)
    past = rules.past_the_apex(labels.mask)
    return {
        "taught": heart & ~doubted,
        "left out by a chance": doubted & ~past & ~contradicted,
        "past the apex": past,
        "contradicted": heart & contradicted,
    }


def scores(mask: np.ndarray, truth: np.ndarray) -> tuple[float, int, float]:
    """Dice, the slices that a structure is wrongly in or out of, and the error of the RV's EF. ED comes first."""
    ours, theirs = (np.stack([values == HEART.value(name) for name in HEART]) for values in (mask, truth))
    size, true_size, shared = (region.sum((2, 3, 4)) for region in (ours, theirs, ours & theirs))
    kept, truly_kept = (sizes[RV - 1, 1] / max(sizes[RV - 1, 0], 1) for sizes in (size, true_size))
    wrong_slices = (ours.any((3, 4)) != theirs.any((3, 4))).sum()
    return (2 * shared / (size + true_size)).mean(), wrong_slices, 100 * abs(kept - truly_kept)


@torch.no_grad()
def score_rules(scans: str, datalist: str, checkpoint: str) -> None:
    """Print the labels' scores without each rule of cleaning, and how often they are wrong under each kind of doubt."""
    model, entries = Model.load(checkpoint), split_scans(scans, datalist).scored("validation")
    anatomy, windows = anatomy_of(model.network), Windows(model.description["prediction"]["window"], VIEWS, "bf16")
    scored, wrong, pixels = defaultdict(list), Counter[str](), Counter[str]()
    for indices in by_subject(entries).values():
        beat = [EntryReader().read(entries[index]) for index in indices]
        image = torch.cat([model.sample(scan)["image"] for scan in beat])
        probabilities, box, _ = windows.predict_alike(image, model.network.eval(), anatomy)
        truth = torch.from_numpy(np.concatenate([scan.label.values for scan in beat]))
        truth = box.cut(F.interpolate(truth, image.shape[2:], mode="nearest-exact")).numpy()
        tried = dict(variants(probabilities, beat, anatomy))
        for name, labels in tried.items():
            scored[name].append(scores(labels.mask, truth))
        for name, region in regions(tried["all rules"], truth).items():
            wrong[name] += (tried["all rules"].mask != truth)[region].sum()
            pixels[name] += region.sum()
    for name, patients in scored.items():
        dice, slices, ef = zip(*patients, strict=True)
        print(f"{name}: Dice {np.mean(dice):.4f}, {sum(slices)} wrong slices, RV EF error {np.mean(ef):.1f}")
    for name, total in pixels.items():
        print(f"{name}: {wrong[name] / max(total, 1):.1%} of {total} pixels are wrong")


if __name__ == "__main__":
    report_plainly()
    fire.Fire(score_rules)
