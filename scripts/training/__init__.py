"""The one trainer, and the parts that the configs wire into it."""

from .augmentation import CutMix, RandomAppearance, RandomWarp
from .calibrating import Calibrator
from .checkpoints import Checkpointer
from .collapse import CollapseWarning
from .data import describe_data, known_structures
from .history import History, HistoryWriter, Progress
from .interruptions import SaveOnSignal
from .losses import SupervisedLoss
from .optimizer import Muon, parameter_groups
from .publishing import Publisher
from .runs import RunFolder, RunRecord
from .sampling import Sampler, VolumePool
from .scanners import RandomScanner
from .schedules import PolynomialDecay, Schedule
from .stacks import StackLoss, StackMemory
from .teacher import EMATeacher, TeacherPasses, UncertaintyMask, make_teacher
from .teacher_labels import TeacherLabels
from .trainer import SemiSupervisedTrainer

__all__ = [
    "Calibrator",
    "Checkpointer",
    "CollapseWarning",
    "CutMix",
    "EMATeacher",
    "History",
    "HistoryWriter",
    "Muon",
    "PolynomialDecay",
    "Progress",
    "Publisher",
    "RandomAppearance",
    "RandomScanner",
    "RandomWarp",
    "RunFolder",
    "RunRecord",
    "Sampler",
    "SaveOnSignal",
    "Schedule",
    "SemiSupervisedTrainer",
    "StackLoss",
    "StackMemory",
    "SupervisedLoss",
    "TeacherLabels",
    "TeacherPasses",
    "UncertaintyMask",
    "VolumePool",
    "describe_data",
    "known_structures",
    "make_teacher",
    "parameter_groups",
]
