"""What the `uavit` commands do, a module each."""
