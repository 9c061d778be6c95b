"""Fails unless the wheel holds exactly the source files, and the demo runs from it and from the git repository."""

import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

PIP = [sys.executable, "-m", "pip", "--quiet"]
DEMO = """
import sys, mdata
from mdata.cli.main import main
assert mdata.__file__.startswith(sys.argv.pop(1)), mdata.__file__
main()
"""


def check_contents(wheel: Path) -> None:
    siblings = [
        f"mdata/{file.as_posix()}" for top in ("augment", "converters", "models") for file in Path(top).rglob("*.py")
    ]
    package = [
        file.as_posix() for file in Path("mdata").rglob("*") if file.is_file() and "__pycache__" not in file.parts
    ]
    with zipfile.ZipFile(wheel) as opened:
        packed = {name for name in opened.namelist() if ".dist-info/" not in name}
    if difference := packed ^ {*siblings, *package}:
        sys.exit(f"The wheel and the tree differ in {sorted(difference)}. See `packages` in pyproject.toml.")
    print(f"The wheel holds all {len(packed)} source files.")


def run_demo(source: str, job: str, folder: Path) -> None:
    """Installed in `folder`, with the dependencies of this environment."""
    subprocess.run([*PIP, "install", "--no-deps", "--target", folder / "site", source], check=True)
    environment = os.environ | {"PYTHONPATH": str(folder / "site"), "FIFTYONE_DATABASE_DIR": str(folder / "database")}
    command = [sys.executable, "-c", DEMO, folder / "site", "demo", "--job", job, "--minutes", "0.01", "--lang", "zh"]
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    print(f"The demo runs from {source}.")


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:  # mongod may still be stopping
        folder = Path(name).resolve()
        subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, "."], check=True)
        check_contents(wheel := next(folder.glob("*.whl")))
        run_demo(str(wheel), "rocks", folder / "wheel")
        if Path(".git").exists():
            run_demo(f"git+{Path.cwd().as_uri()}", "people", folder / "git")


if __name__ == "__main__":
    main()
