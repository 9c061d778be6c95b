import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("script", "arguments", "words"),
    [("main_job.py", ["photos", "0.001"], "Box AP50"), ("own_pipeline.py", ["photos/0.jpg"], "Wrote")],
)
def test_the_examples_run(database, photos, script, arguments, words):
    assert words in subprocess.check_output(
        [sys.executable, EXAMPLES / script, *arguments], cwd=photos.parent, text=True
    )
