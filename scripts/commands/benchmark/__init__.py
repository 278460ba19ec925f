"""`uavit benchmark`."""
