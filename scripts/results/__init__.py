"""The output folder: masks, records, corrections, tables and scores."""

from .corrections import LoadMaskd, find_masks
from .folder import ResultFolder
from .records import Measurer
from .saving import ResultSaver
from .scoring import Scorer, ValidationDice

__all__ = ["LoadMaskd", "Measurer", "ResultFolder", "ResultSaver", "Scorer", "ValidationDice", "find_masks"]
