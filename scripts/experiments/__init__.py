"""Sweeps and benchmarks. They only compose the configs."""
