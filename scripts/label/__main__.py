"""`make label`: set the app up if it is not there, and start the server on this computer only."""

import os
import shutil
import sys
from pathlib import Path

import fire

from ..bundle.packaging import write_bundle
from ..core.faults import InputError, report_plainly
from ..core.files import as_path


@fire.decorators.SetParseFn(str, "studies", "app", "checkpoint")
def serve(studies: str, app: str = "runs/label", port: int = 8000, checkpoint: str | None = None) -> None:
    """Serve the scans in `studies`. The bundle in `app`, with the weights trained there, is kept between starts."""
    if not studies or not as_path(studies).is_dir():
        raise InputError(f"{studies or 'STUDIES'}: no such folder; run make label STUDIES=FOLDER")
    bundle = as_path(app) / "model" / "uavit"
    if not bundle.exists():
        write_bundle(bundle, checkpoint)
    elif checkpoint is not None:
        raise InputError(f"{bundle}: already has weights; choose another app folder for {checkpoint}")
    shutil.copy(Path(__file__).with_name("app.py"), as_path(app) / "main.py")
    where = [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--app",
        str(as_path(app).resolve()),
        "--studies",
        str(as_path(studies).resolve()),
    ]
    command = [sys.executable, "-m", "monailabel.main", "start_server", *where]
    os.execve(sys.executable, command, os.environ | {"MONAI_LABEL_RELOAD_APP_LIB": "false"})


if __name__ == "__main__":
    report_plainly()
    fire.Fire(serve)
