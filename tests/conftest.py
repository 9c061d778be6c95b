import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """The folder of real datasets, which is not part of the repository."""
    folder = Path(os.environ.get("MDATA_SAMPLES", ""), "ore-labelme").parent
    if not (folder / "ore-labelme").is_dir():
        pytest.skip("MDATA_SAMPLES does not name the folder of real datasets")
    return folder.resolve()
