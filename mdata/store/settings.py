"""Where FiftyOne is installed and how it is configured, learnt without the seconds that importing it takes."""

import json
import os
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from mdata.core.errors import MdataError


@dataclass(frozen=True)
class DatabaseSettings:
    folder: Path
    uri: str | None  # a server of the user's own, in the place of the folder
    name: str


def database_settings() -> DatabaseSettings:
    """FiftyOne's own choice: its environment variables, else its config file, else its defaults."""
    home = Path.home() / ".fiftyone"
    file = Path(os.environ.get("FIFTYONE_CONFIG_PATH", home / "config.json"))
    try:
        configured = json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError as error:
        raise MdataError(f"FiftyOne's settings in {file} are not valid JSON: {error}") from error

    def setting(key: str) -> str | None:
        return os.environ.get(f"FIFTYONE_{key.upper()}") or configured.get(key)

    folder = os.path.abspath(os.path.expanduser(setting("database_dir") or home / "var" / "lib" / "mongo"))
    return DatabaseSettings(Path(folder), setting("database_uri"), setting("database_name") or "fiftyone")


def fiftyone_folder() -> Path:
    spec = find_spec("fiftyone")
    if spec is None or spec.origin is None:
        raise MdataError("FiftyOne is not installed. Install mdata again with pip.")
    return Path(spec.origin).parent
