import logging

import pytest


@pytest.fixture
def said(caplog, monkeypatch):
    """The log, whatever an earlier test has made of it."""
    monkeypatch.setattr(logging.getLogger("uavit"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("uavit"), "disabled", False)
    caplog.set_level(logging.INFO, "uavit")
    return caplog
