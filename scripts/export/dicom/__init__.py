"""Results back in DICOM: a Segmentation for each frame that is measured, and a TID 1500 report."""
