"""Drawing a step's slices from the scans, and augmenting them."""
