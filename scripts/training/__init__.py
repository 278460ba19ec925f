"""The one trainer, and the parts that the configs wire into it."""

from ..bundle.legacy.names import old_names
from .batches.augmentation import CutMix, RandomAppearance, RandomWarp
from .batches.sampling import Sampler
from .batches.scanners import RandomScanner
from .batches.teacher_labels import TeacherLabels
from .batches.turns import TurnPool
from .batches.volumes import VolumePool
from .data import describe_data
from .defaults import Defaults
from .folder import RunFolder
from .handlers.calibrating import Calibrator
from .handlers.checkpoints import Checkpointer
from .handlers.collapse import CollapseWarning
from .handlers.comparing import BeforeAndAfter
from .handlers.history import History, HistoryKeeper, HistoryWriter, Progress
from .handlers.interruptions import StopOnSignal
from .handlers.publishing import Publisher
from .handlers.record import RunRecord
from .handlers.teacher import EMATeacher, TeacherPasses, UncertaintyMask, make_teacher
from .losses import SupervisedLoss
from .optimizer import Muon, parameter_groups
from .planning import plan_floor, plan_training, stored_plan
from .schedules import PolynomialDecay, Schedule
from .starting import initialise
from .trainer import SemiSupervisedTrainer

__all__ = [
    "BeforeAndAfter",
    "Calibrator",
    "Checkpointer",
    "CollapseWarning",
    "CutMix",
    "Defaults",
    "EMATeacher",
    "History",
    "HistoryKeeper",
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
    "Schedule",
    "SemiSupervisedTrainer",
    "StopOnSignal",
    "SupervisedLoss",
    "TeacherLabels",
    "TeacherPasses",
    "TurnPool",
    "UncertaintyMask",
    "VolumePool",
    "describe_data",
    "initialise",
    "make_teacher",
    "parameter_groups",
    "plan_floor",
    "plan_training",
    "stored_plan",
]
__getattr__ = old_names(__name__)
