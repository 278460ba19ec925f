"""The output folder: masks, records, corrections, tables and scores."""

from ..exports import on_demand

__all__, __getattr__ = on_demand(
    __name__,
    corrections="LoadMaskd find_masks",
    folder="ResultFolder",
    measuring="Measurer",
    saving="ResultSaver",
    scoring="Scorer ValidationDice",
)
