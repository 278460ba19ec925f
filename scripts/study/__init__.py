"""The output folder: masks, records, corrections, tables and scores."""

from ..core.exports import on_demand

__all__, __getattr__ = on_demand(
    __name__,
    corrections="LoadMaskd MaskSaver find_masks",
    folder="ResultFolder",
    measuring="Measurer",
    planning="Plan",
    saving="ResultSaver",
)
