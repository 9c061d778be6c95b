"""mdata.toml, which makes a folder a project."""

import json
import re
import tomllib
import uuid
from dataclasses import dataclass
from pathlib import Path

from mdata.core.errors import MdataError
from mdata.core.files import PROJECT_FILE, check_format, write_atomically

FORMAT = 1


@dataclass(frozen=True)
class ProjectFile:
    dataset: str  # its name in FiftyOne
    id: str

    @classmethod
    def new(cls, root: Path) -> ProjectFile:
        # FiftyOne tells names apart by their Latin letters and digits alone.
        name = root.name[:80] if re.search(r"[A-Za-z0-9]", root.name[:80]) else f"mdata-{root.name[:80]}"
        return cls(name, uuid.uuid4().hex)

    @classmethod
    def read(cls, root: Path) -> ProjectFile:
        file = root / PROJECT_FILE
        try:
            content = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeError) as error:
            raise MdataError(f"{file} is not valid TOML in UTF-8: {error}") from error
        check_format(content.pop("format", FORMAT), FORMAT, file)
        if content.keys() != {"dataset", "id"} or not all(isinstance(value, str) for value in content.values()):
            raise MdataError(f"{file} must set `format`, `dataset` and `id`, the last two in quotes, and nothing else.")
        if not re.search(r"[A-Za-z0-9]", content["dataset"]):
            raise MdataError(f"{file}: FiftyOne needs a Latin letter or a digit in the name of the `dataset`.")
        return cls(**content)

    def write(self, root: Path) -> None:
        lines = [
            "# An mdata project. All that mdata makes is in mdata-work.",
            f"format = {FORMAT}",
            f"dataset = {json.dumps(self.dataset, ensure_ascii=False)}  # its name in FiftyOne",
            f'id = "{self.id}"',
        ]
        write_atomically(root / PROJECT_FILE, "\n".join([*lines, ""]).encode(), durable=True)


def find_root(start: Path) -> Path | None:
    """The nearest project at or above `start`."""
    start = start.resolve()
    return next((folder for folder in (start, *start.parents) if (folder / PROJECT_FILE).is_file()), None)
