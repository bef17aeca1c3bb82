import tempfile
from pathlib import Path

import pytest

from tests.install.kubelet import Kubelet
from tests.install.support import Admin


@pytest.fixture
def admin(plane):
    return Admin(plane)


@pytest.fixture
def kubelet(plane, tmp_path):
    return Kubelet(plane, tmp_path)


@pytest.fixture
def open_folder():
    """Unlike tmp_path, one that other users may enter."""
    with tempfile.TemporaryDirectory(prefix="berth-") as name:
        Path(name).chmod(0o755)
        yield Path(name)
