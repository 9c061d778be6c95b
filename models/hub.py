"""Whole models of other makers, which the transformers library runs."""

import os
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError

from mdata.core.errors import MdataError
from mdata.core.progress import Reporter
from mdata.models.device import best_device
from mdata.models.weights import MIRROR_CURE, WEIGHTS_VARIABLE

_FILES = ["config.json", "model.safetensors"]


def load_from_hub(repository: str, class_name: str, reporter: Reporter) -> Any:
    try:
        import transformers
    except ImportError as error:
        raise MdataError(
            f'{repository} needs transformers. In the folder of mdata, run: pip install ".[pretrained]"'
        ) from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = getattr(transformers, class_name).from_pretrained(_folder(repository, reporter), local_files_only=True)
    return model.to(best_device().device).eval()


def _folder(repository: str, reporter: Reporter) -> Path:
    name = repository.rpartition("/")[2]
    users_folder = os.environ.get(WEIGHTS_VARIABLE)
    cure = (
        f"Without a network, fetch {' and '.join(_FILES)} from https://huggingface.co/{repository} elsewhere, "
        f"put them in a folder named {name}, and set {WEIGHTS_VARIABLE} to the folder that holds that one."
    )
    try:
        folder = (
            Path(users_folder, name)
            if users_folder
            else Path(snapshot_download(repository, allow_patterns=_FILES, local_files_only=True))
        )
        if all((folder / file).is_file() for file in _FILES):
            return folder
    except LocalEntryNotFoundError:
        pass
    if users_folder:
        raise MdataError(f"{WEIGHTS_VARIABLE} names {users_folder}, which has no {name}. {cure}")
    reporter.say(f"Downloading the pretrained model {repository} (about 160 MB, once).")
    try:
        return Path(snapshot_download(repository, allow_patterns=_FILES))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        cause = type(error).__name__
        raise MdataError(f"{repository} could not be downloaded ({cause}). {MIRROR_CURE} {cure}") from error
