"""Each structure's colour, on the page and in figures."""

import colorsys
from collections.abc import Sequence

COLOURS = {"RV": (86, 180, 233), "MYO": (240, 228, 66), "LV": (255, 90, 70), "SCAR": (255, 110, 255)}


def colours(structures: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """The heart's structures have their own. The others' hues lie a golden angle apart, in their order."""
    others = [name for name in structures if name not in COLOURS]
    hues = {name: colorsys.hsv_to_rgb((0.36 + 0.382 * n) % 1, 0.6, 1) for n, name in enumerate(others)}
    return {name: COLOURS.get(name) or tuple(round(255 * part) for part in hues[name]) for name in structures}


def hex_colours(structures: Sequence[str]) -> dict[str, str]:
    return {name: "#{:02x}{:02x}{:02x}".format(*rgb) for name, rgb in colours(structures).items()}
