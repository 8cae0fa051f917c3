import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data, which is other people's and so not part of the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        reason = "the reference data are not in ../shared/data"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return folder
