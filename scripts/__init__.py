"""uavit: an uncertainty-aware Segmenter for short-axis cardiac MRI."""

__version__ = "0.1.0"
