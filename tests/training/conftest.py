import pytest

from ..helpers import save
from ..phantoms import phantom


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """As `phantoms`, cropped to three slices: for runs that validate and take turns, but need not learn."""
    folder = tmp_path_factory.mktemp("small")
    for number in range(1, 8):
        name = f"phantom{number:03}"
        for phase, emptied in (("ED", 0.0), ("ES", 1.0)):
            image, label = (array[24:-24, 16:-16, :3] for array in phantom(number, emptied))
            save(folder / name / f"{name}_{phase}.nii", image)
            if number <= 5:
                save(folder / name / f"{name}_{phase}_gt.nii.gz", label)
    return folder
