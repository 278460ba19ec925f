"""A before and after, in words, in pictures and as a page."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from ..measures.table import Measurement
from .changes import FEWEST_TO_TELL, Change, Paired
from .figures import add_key, as_png
from .pages import STYLE, picture, table, tags
from .pictures import area_around, contours

EXAMPLES = 5
CAUTION = ' class="caution"'
NO_LABEL = (
    "With no held-out label, uavit cannot know whether the measurements came closer to yours.",
    "A mask that is steadily wrong passes the checks below, so look at the pictures.",
)


def _verdict(figure: Paired, decimals: int, rose: str, fell: str) -> str:
    if figure.change_range is None:
        return f"{figure.patients} of the {FEWEST_TO_TELL} patients that it takes to tell a change from chance"
    words = "within chance"
    if figure.rose or figure.fell:
        words = f"{rose if figure.rose else fell}, beyond chance"
    low, high = figure.change_range
    return f"{words} (change {low:+z.{decimals}f} to {high:+z.{decimals}f}, 95% CI, {figure.patients} patients)"


def _decimals_and_unit(measurement: Measurement) -> tuple[int, str]:
    """Of a difference."""
    return max(1, measurement.decimals), "points" if measurement.unit == "%" else measurement.unit


def _against_labels(change: Change, dice: Paired) -> Iterator[str]:
    if change.errors:
        yield "  Mean absolute error against the held-out labels:"
    for measurement, error in change.errors.items():
        decimals, unit = _decimals_and_unit(measurement)
        figures = f"{error.before:.{decimals}f} to {error.after:.{decimals}f} {unit}"
        yield f"    {measurement.label + ':':9} {figures:21} {_verdict(error, decimals, 'worse', 'better')}"
    yield f"  Dice on held-out labels: {dice.before:.3f} to {dice.after:.3f}, {_verdict(dice, 3, 'better', 'worse')}"


def _without_labels(change: Change) -> Iterator[str]:
    if change.seen_before:
        yield f"The initial weights were trained on {change.seen_before} of them, whose labels are not counted."
    yield "Agreement between views: {:.3f} to {:.3f}".format(*change.means("agreement") or ())
    yield "Flagged: {} to {} of {}".format(*change.flagged, len(change.subjects))
    if shifts := [f"{m.label} {shift:+.{max(1, m.decimals)}f} {m.unit}" for m, shift in change.shifts.items()]:
        yield f"Mean shifts: {', '.join(shifts)}"


def describe_change(change: Change) -> Iterator[str]:
    yield f"Before and after, on {len(change.subjects)} subjects:"
    if dice := change.paired("dice"):
        yield from _against_labels(change, dice)
    yield from (f"  {line}" for line in (*(() if dice else NO_LABEL), *_without_labels(change)))


def draw_changes(change: Change) -> Figure:
    shown = change.subjects[:EXAMPLES]
    titles = list(dict.fromkeys(title for subject in shown for title in subject.example.masks))
    figure = Figure((max(4.5, 0.4 + 2.3 * len(shown)), 0.9 + 2.3 * len(titles)), layout="constrained")
    for column, subject in zip(figure.subplots(len(titles), len(shown), squeeze=False).T, shown, strict=True):
        image, masks, pixel_mm = subject.example
        area = area_around(np.stack(list(masks.values()))[None], pixel_mm)
        column[0].set_title(f"{subject.name}\nDice between them {subject.overlap:.2f}", fontsize=9, parse_math=False)
        for axes, title in zip(column, titles, strict=True):
            if title in masks:
                axes.imshow(contours(image[None], masks[title][None], change.structures, area))
            axes.set(xticks=[], yticks=[], ylabel=title if subject is shown[0] else "", frame_on=False)
    add_key(figure, change.structures)
    return figure


def _label_table(change: Change, dice: Paired, held_out: bool) -> str:
    """Only patients that were held out can show a change to be beyond chance."""
    heads = ["Against your labels", "Patients", "Before", "After", "Bias before", "Bias after"]
    rows = [["Dice", str(dice.patients), f"{dice.before:.3f}", f"{dice.after:.3f}", "", ""]]
    verdicts = [_verdict(dice, 3, "better", "worse")]
    for measurement, error in change.errors.items():
        decimals, unit = _decimals_and_unit(measurement)
        errors = [f"{value:.{decimals}f}" for value in (error.before, error.after)]
        biases = [f"{value:+z.{decimals}f}" for value in change.differences[measurement].mean(axis=0)]
        rows.append([f"{measurement.label} error, {unit}", str(error.patients), *errors, *biases])
        verdicts.append(_verdict(error, decimals, "worse", "better"))
    if held_out and dice.change_range:
        return table([*heads, "Verdict"], ([*row, verdict] for row, verdict in zip(rows, verdicts, strict=True)))
    return table(heads, rows)


def _first_section(change: Change) -> str:
    if not (dice := change.paired("dice")):
        return tags("h2", ["On scans without a held-out label"]) + tags("p", [" ".join(NO_LABEL)], CAUTION)
    too_few = (
        f"It takes {FEWEST_TO_TELL} held-out patients to tell a change from chance, and there are {dice.patients}. "
        "Label more, or name more of them as validation in a --datalist."
    )
    return (
        tags("h2", ["On patients that training never saw"])
        + tags("p", [] if dice.change_range else [too_few], CAUTION)
        + _label_table(change, dice, held_out=True)
    )


def _taught_section(taught: Change | None) -> str:
    if not taught or not (dice := taught.paired("dice")):
        return ""
    words = (
        "This shows whether the weights took up your way of drawing. They were taught these labels, so on new patients "
        "they will do less well."
    )
    return (
        tags("h2", ["On patients that they were trained on"])
        + tags("p", [words])
        + _label_table(taught, dice, held_out=False)
        + picture(as_png(draw_changes(taught)), "Contours before and after, beside your labels")
    )


def change_page(change: Change, taught: Change | None, advice: str) -> str:
    """One file that needs no other. `taught` is of patients whose labels the new weights were trained on."""
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Before and after training</title><style>{STYLE}</style>
<h1>Before and after training</h1>
{tags("p", [advice])}
{tags("p", [f"The new weights look worse: {'; '.join(change.worse)}."] if change.worse else [], CAUTION)}
{_first_section(change)}
<ul>{tags("li", _without_labels(change))}</ul>
{picture(as_png(draw_changes(change)), "Contours before and after")}
{_taught_section(taught)}
<p><small>An error is the mean absolute difference from your label's value. The bias is the mean of uavit's value minus
yours. Each picture is of the slice that changed most. Both sets of weights were run with one view.</small></p>
</html>
"""
