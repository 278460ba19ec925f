"""The one trainer, and the parts that the configs wire into it."""

from ..core.exports import on_demand

__all__, __getattr__ = on_demand(
    __name__,
    data="describe_data",
    defaults="Defaults",
    folder="RunFolder",
    history="History",
    losses="SupervisedLoss",
    optimizer="Muon parameter_groups",
    planning="plan_floor plan_training stored_plan",
    schedules="PolynomialDecay Schedule",
    starting="initialise",
    trainer="SemiSupervisedTrainer",
    **{
        "batches.augmentation": "CutMix RandomAppearance RandomWarp",
        "batches.free_wall": "RandomFreeWall",
        "batches.sampling": "Sampler",
        "batches.scanners": "RandomScanner",
        "batches.teacher_labels": "TeacherLabels",
        "batches.turns": "TurnPool",
        "batches.volumes": "VolumePool",
        "handlers.calibrating": "Calibrator",
        "handlers.collapse": "CollapseWarning",
        "handlers.comparing": "BeforeAndAfter",
        "handlers.interruptions": "StopOnSignal",
        "handlers.progress": "HistoryWriter Progress",
        "handlers.publishing": "Publisher",
        "handlers.snapshots": "UncertaintySnapshots",
        "handlers.summary": "RunSummary",
        "handlers.teacher": "EMATeacher TeacherPasses UncertaintyMask make_teacher",
        "handlers.threshold": "ThresholdFitter",
    },
)
