"""Parts of the pages that are one HTML file each. All text is escaped."""

import base64
from collections.abc import Iterable, Sequence
from html import escape

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1f24; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .8rem; border-bottom: 1px solid #d5dae0; text-align: right; }
th:first-child, td:first-child { text-align: left; padding-left: 0; white-space: nowrap; }
img { max-width: 100%; margin-top: .8rem; }
.caution { background: #fff4d6; padding: .5rem .8rem; }
"""


def tags(tag: str, texts: Iterable[str], attributes: str = "") -> str:
    return "".join(f"<{tag}{attributes}>{escape(text)}</{tag}>" for text in texts)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [tags("th", heads), *(tags("td", row) for row in rows)]
    return "<table>" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def picture(png: bytes, description: str) -> str:
    encoded = base64.b64encode(png).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{encoded}">'
