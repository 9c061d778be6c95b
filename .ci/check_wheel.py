"""Builds the wheel and fails unless it holds exactly the source files, all below `mdata`."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path


def main() -> None:
    siblings = [
        f"mdata/{file.as_posix()}" for top in ("augment", "converters", "models") for file in Path(top).rglob("*.py")
    ]
    own = [file.as_posix() for file in Path("mdata").rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, "."], check=True
        )
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    if difference := packed ^ {*siblings, *own}:
        sys.exit(f"The wheel and the tree differ in {sorted(difference)}. See `packages` in pyproject.toml.")
    print(f"The wheel holds all {len(packed)} source files.")


if __name__ == "__main__":
    main()
