"""Files to a `Scan`, and masks back to files. Arrays are (frames, slices, rows, columns) outside this package."""

from ..core.exports import on_demand

__all__, __getattr__ = on_demand(
    __name__,
    check="check_scans",
    datasets="CheckedScans HeldOutScans LoadedScans",
    label_orders="default_label_order",
    layouts="find_scans",
    phantoms="scans_or_phantoms",
    splits="split_scans",
    transforms="LoadScand ResampleSlicesd ScaleIntensityd",
)
