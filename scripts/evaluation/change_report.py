"""A before and after, in words and in pictures."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from .changes import FEWEST_TO_TELL, Change, Paired
from .figures import add_key
from .pictures import area_around, contours

EXAMPLES = 5


def _verdict(figure: Paired, decimals: int, rose: str, fell: str) -> str:
    if figure.change_range is None:
        return f"{figure.patients} of the {FEWEST_TO_TELL} patients that it takes to tell a change from chance"
    words = "within chance"
    if figure.rose or figure.fell:
        words = f"{rose if figure.rose else fell}, beyond chance"
    low, high = figure.change_range
    return f"{words} (change {low:+z.{decimals}f} to {high:+z.{decimals}f}, 95% CI, {figure.patients} patients)"


def _against_labels(change: Change, dice: Paired) -> Iterator[str]:
    if change.errors:
        yield "  Mean absolute error against the held-out labels:"
    for measurement, error in change.errors.items():
        decimals, unit = max(1, measurement.decimals), "points" if measurement.unit == "%" else measurement.unit
        figures = f"{error.before:.{decimals}f} to {error.after:.{decimals}f} {unit}"
        yield f"    {measurement.label + ':':9} {figures:21} {_verdict(error, decimals, 'worse', 'better')}"
    yield f"  Dice on held-out labels: {dice.before:.3f} to {dice.after:.3f}, {_verdict(dice, 3, 'better', 'worse')}"


def describe_change(change: Change) -> Iterator[str]:
    yield f"Before and after, on {len(change.subjects)} subjects:"
    if dice := change.paired("dice"):
        yield from _against_labels(change, dice)
    else:
        yield "  With no held-out label, uavit cannot know whether the measurements came closer to yours."
        yield "  A mask that is steadily wrong passes the checks below, so look at the pictures."
    if change.seen_before:
        yield f"  The initial weights were trained on {change.seen_before} of them, whose labels are not counted."
    yield "  Agreement between views: {:.3f} to {:.3f}".format(*change.means("agreement") or ())
    yield "  Flagged: {} to {}".format(*change.flagged)
    if shifts := [f"{m.label} {shift:+.{max(1, m.decimals)}f} {m.unit}" for m, shift in change.shifts.items()]:
        yield f"  Mean shifts: {', '.join(shifts)}"


def draw_changes(change: Change) -> Figure:
    shown = change.subjects[:EXAMPLES]
    figure = Figure((max(4.5, 0.4 + 2.3 * len(shown)), 5.5), layout="constrained")
    for column, subject in zip(figure.subplots(2, len(shown), squeeze=False).T, shown, strict=True):
        image, masks, pixel_mm = subject.example
        area = area_around(np.stack(masks)[None], pixel_mm)
        column[0].set_title(f"{subject.name}\nDice between them {subject.overlap:.2f}", fontsize=9, parse_math=False)
        for axes, mask, when in zip(column, masks, ("Before", "After"), strict=True):
            axes.imshow(contours(image[None], mask[None], change.structures, area))
            axes.set(xticks=[], yticks=[], ylabel=when if subject is shown[0] else "")
    add_key(figure, change.structures)
    return figure
