"""A sweep's results as CSV, Markdown and, over labelled shares, a figure."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from matplotlib.figure import Figure

from ..core.files import write_csv, write_text
from .figures import save_figure

SWEEP_FORMAT = 1


def _rows(results: Sequence[Mapping[str, Any]], metrics: Sequence[str], steps: int) -> list[dict[str, Any]]:
    cells = defaultdict(list)
    for result in results:
        cells[result["name"], result["share"]].append(result)
    rows = []
    for (name, share), runs in cells.items():
        done = [run["metrics"] for run in runs if run["metrics"]]
        row = {
            "name": name,
            "labeled_percent": share,
            "steps": steps,
            "seeds": len(done),
            "failed": len(runs) - len(done),
        }
        scores = {metric: [run["pooled_foreground"][metric] for run in done] for metric in metrics}
        scores["per_structure_dice"] = [run["per_structure"]["mean"]["dice"] for run in done]
        for metric, values in scores.items():
            row[metric] = fmean(values) if values else None
            row[f"{metric}_sd"] = stdev(values) if len(values) > 1 else None
            row |= {f"{metric}_paper": runs[0]["paper"].get(metric)} if metric in metrics else {}
        rows.append(row | {"folder": runs[0]["folder"], "format_version": SWEEP_FORMAT})
    return rows


def _text(value: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|])", r"\\\1", " ".join(str(value).split()))


def _markdown(rows: Sequence[Mapping[str, Any]], about: Mapping[str, Any], metrics: Sequence[str]) -> str:
    def cell(row: Mapping[str, Any], metric: str) -> str:
        mean, spread, paper = (row.get(metric + ending) for ending in ("", "_sd", "_paper"))
        ours = "failed" if mean is None else f"{mean:.4f}" + ("" if spread is None else f" ± {spread:.4f}")
        return ours + ("" if paper is None else f" ({paper:.4f})")

    lines = [
        f"# {_text(about['title'])}\n",
        f"The `{about['setting']}` setting, {about['steps']} steps a run, scored on {about['data']}. Each cell is the "
        "mean ± the standard deviation over seeds, in the pooled foreground measure, with the paper's figure in "
        "brackets. The paper trains for 30,000 steps, on another split. A row's name links to its predictions.\n",
        "| " + " | ".join(["", "seeds", *metrics, "Dice per structure"]) + " |",
        "|---" * (len(metrics) + 3) + "|",
    ]
    for row in rows:
        name = _text(row["name"]) + ("" if row["labeled_percent"] is None else f", {row['labeled_percent']:g}%")
        link = f"[{name}]({row['folder']}/scores/examples.png)" if row["seeds"] else name
        lines.append(
            "| "
            + " | ".join([link, str(row["seeds"]), *(cell(row, m) for m in (*metrics, "per_structure_dice"))])
            + " |"
        )
    return "\n".join(lines) + "\n"


def _draw_shares(rows: Sequence[Mapping[str, Any]], about: Mapping[str, Any]) -> Figure:
    figure = Figure((8, 4.5), layout="constrained")
    axes = figure.subplots()
    for number, name in enumerate(dict.fromkeys(row["name"] for row in rows)):
        runs = sorted((row for row in rows if row["name"] == name), key=lambda row: row["labeled_percent"])
        for key, style, label in (("iou", "o-", name.replace("$", r"\$")), ("iou_paper", "x:", None)):
            points = [(row["labeled_percent"], row[key]) for row in runs if row.get(key) is not None]
            axes.plot([x for x, _ in points], [y for _, y in points], style, color=f"C{number}", label=label)
    axes.set(xlabel="Labelled share (%)", ylabel="Pooled IoU", ylim=(0, 1))
    axes.set_title(f"{about['steps']} steps on {about['data']}\nDotted: the paper's", fontsize=10)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def write_sweep(
    stem: Path, about: Mapping[str, Any], metrics: Sequence[str], results: Sequence[Mapping[str, Any]]
) -> None:
    rows = _rows(results, metrics, about["steps"])
    write_csv(Path(f"{stem}.csv"), list(rows[0]), rows)
    write_text(Path(f"{stem}.md"), _markdown(rows, about, metrics))
    if rows[0]["labeled_percent"] is not None:
        save_figure(_draw_shares(rows, about), Path(f"{stem}.png"))
    print(f"Tables: {os.fspath(stem)}.md and .csv")
