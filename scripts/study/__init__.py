"""A results folder: an automatic result for each scan, a log for each subject, and all else derived from those two."""

from ..core.exports import on_demand

__all__, __getattr__ = on_demand(__name__, planning="Plan", store="Study")
