"""When a run is too short to spend steps on its unlabelled scans."""

import pytest

from ..helpers import ACDC, DATA, needs_data, part, workflow
from ..phantoms import write_phantoms


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("scans"), labeled=4, unlabeled=1)


def uses_unlabeled(scans, folder, steps, overlays=(), **overrides):
    flow = workflow(scans, folder, overlays, epochs=1, steps_per_epoch=steps, **overrides)
    trainer = part(flow, "train#trainer")
    trainer.state.iteration = 1
    trainer.sampler.unlabeled.renew(trainer)
    return trainer.sampler.draw(0.0, trainer.state.device).unlabeled > 0


def test_the_teacher_needs_80_draws_of_each_labelled_slice(scans, tmp_path, capsys):
    slices = part(workflow(scans, tmp_path), "data_summary")["labeled"]["slices"]
    steps = 80 * slices // 8
    assert uses_unlabeled(scans, tmp_path, steps, batch_size=8)
    assert "left out" not in "".join(capsys.readouterr())
    assert not uses_unlabeled(scans, tmp_path, steps - 1, batch_size=8)
    said = "".join(capsys.readouterr())
    assert f"{slices} labelled slices" in said
    assert "--use_unlabeled True" in said


@pytest.mark.parametrize(
    ("steps", "overlays", "overrides", "used"),
    [
        (399, [], {}, True),
        (400, [], {}, False),
        (1199, [], {}, False),
        (1200, [], {}, True),
        (400, [], {"use_unlabeled": "True"}, True),
        (400, ["methods/mean_teacher.json"], {}, True),
    ],
)
def test_trials_long_runs_and_other_methods_keep_their_teacher(scans, tmp_path, steps, overlays, overrides, used):
    assert uses_unlabeled(scans, tmp_path, steps, overlays, batch_size=2, **overrides) is used


def test_trained_weights_keep_their_teacher(scans, trained, tmp_path):
    assert uses_unlabeled(scans, tmp_path, 400, initial_weights=trained)


@needs_data
@pytest.mark.parametrize(("patients", "used"), [(1, True), (7, False)])
def test_400_steps_on_acdc(tmp_path, patients, used):
    split = {"datalist": DATA / "acdc-split.json", "labeled_patients": patients}
    assert part(workflow(ACDC, tmp_path, epochs=1, steps_per_epoch=400, batch_size=8, **split), "use_unlabeled") is used
