import os

import pytest


def lacking(what):
    """Skips a test whose server or driver is missing, but never in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)
