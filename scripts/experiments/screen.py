"""Which form of uncertainty finds the wrong parts of a teacher's labels? Scored on held-out patients."""

from collections import defaultdict
from collections.abc import Iterator

import fire
import numpy as np
import torch
from scipy import ndimage
from scipy.stats import rankdata

from ..anatomy import Anatomy, anatomy_of
from ..bundle.workflows import load_config
from ..faults import report_plainly
from ..inference.inferer import WindowInferer
from ..inference.masks import most_likely
from ..inference.parts import keep_largest
from ..networks.stochastic import entropy, monte_carlo

EDGE = 2  # pixels; an error within so many of the true outline is the outline's, and a deeper one a region's
DROPPED = 0.1  # of the pixels that the teacher or the label has as a structure


def _by_region(masks: list[np.ndarray], scores: dict[int, np.ndarray]) -> np.ndarray:
    """Each structure's score in each slice, at the pixels that any of `masks` gives it."""
    regions = (np.any([mask == value for mask in masks], 0) * own[:, None, None] for value, own in scores.items())
    return np.max(list(regions), axis=0)


def _forms(views: list[torch.Tensor], mask: np.ndarray, anatomy: Anatomy) -> Iterator[tuple[str, np.ndarray]]:
    values, (first, second) = range(1, anatomy.structures.classes), map(most_likely, views)
    pixels = entropy((views[0] + views[1]) / 2, 0).numpy()
    yield "Entropy of each pixel", pixels
    yield "Difference between two views, at each pixel", (views[0] - views[1]).abs().sum(0).numpy()

    def count(region: np.ndarray) -> np.ndarray:
        return region.sum(axis=(1, 2)) + 1e-6

    means = {v: (pixels * (mask == v)).sum(axis=(1, 2)) / count(mask == v) for v in values}
    yield "Mean entropy of a structure in a slice", _by_region([mask], means)
    apart = {v: count((first == v) ^ (second == v)) / (count(first == v) + count(second == v)) for v in values}
    yield "Dice between two views, of a structure in a slice", _by_region([first, second], apart)
    beside = np.pad(mask, [(1, 1), (0, 0), (0, 0)], mode="reflect")
    near = {v: ndimage.binary_dilation(beside == v, iterations=EDGE, axes=(1, 2)) for v in (0, *values)}
    unlike = sum((mask == v) * (2 - own[2:].astype(int) - own[:-2]) for v, own in near.items())
    yield "Unlike the slices next to it", unlike + pixels / 10  # the entropy only parts equals


def _auroc(scores: np.ndarray, wrong: np.ndarray) -> float:
    return float((rankdata(scores)[wrong].mean() - (wrong.sum() + 1) / 2) / (~wrong).sum())


@torch.no_grad()
def screen(scans: str, datalist: str, checkpoint: str) -> None:
    """Label the validation patients as a teacher would, and print how well each form ranks the errors."""
    settings = {"dataset_dir": scans, "datalist": datalist, "checkpoint": checkpoint}
    part = load_config("evaluation", ["train", "evaluate"], settings).parser.get_parsed_content
    network, dataset = part("scored_network"), part("validate#dataset")
    anatomy, found = anatomy_of(network), defaultdict(list)
    for sample in dataset:
        labels = sample["scan"].label.structures.values_in(anatomy.structures)[sample["label"].numpy()]
        for image, label in zip(sample["image"].as_tensor(), labels, strict=True):
            with monte_carlo(network):
                first, box = WindowInferer(part("window")).predict(image, network)
                second = WindowInferer(None).predict(box.cut(image).flip(1, 2), network)[0].flip(2, 3)
            mask, label = keep_largest(most_likely(first + second), anatomy), box.cut(torch.from_numpy(label)).numpy()
            side = (1, 2 * EDGE + 1, 2 * EDGE + 1)
            inner = ndimage.maximum_filter(label, side) == ndimage.minimum_filter(label, side)
            drawn = (mask > 0) | (label > 0)
            for name, array in (("wrong", mask != label), ("inner", inner), *_forms([first, second], mask, anatomy)):
                found[name].append(array[drawn])
    wrong, inner = (np.concatenate(found.pop(name)) for name in ("wrong", "inner"))
    print(f"{wrong.mean():.1%} of the pixels are wrong, and {(wrong & inner).sum() / wrong.sum():.0%} of those deep.")
    print("| Form | AUROC | AUROC away from the edges | Wrong, of the dropped tenth | Deep errors dropped |")
    for name, parts in found.items():
        scores = np.concatenate(parts)
        dropped = rankdata(-scores, method="ordinal") <= DROPPED * len(scores)
        aurocs = f"{_auroc(scores, wrong):.3f} | {_auroc(scores[inner], wrong[inner]):.3f}"
        print(f"| {name} | {aurocs} | {wrong[dropped].mean():.0%} | {dropped[wrong & inner].mean():.0%} |")


if __name__ == "__main__":
    report_plainly()
    fire.Fire(screen)
