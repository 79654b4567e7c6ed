import os
from pathlib import Path

import pytest

import tff_health  # noqa: F401  (it sets TensorFlow's threads and logging, so it must come first)


@pytest.fixture(scope="session")
def real_data() -> Path:
    if "TFF_HEALTH_DATA" not in os.environ:
        pytest.skip("TFF_HEALTH_DATA is unset")
    return Path(os.environ["TFF_HEALTH_DATA"]).resolve()
