"""Where the pretrained backbone comes from: a folder that the user names, else the model hub."""

import os
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from mdata.core.errors import MdataError
from mdata.core.progress import Reporter

BACKBONE = "resnet18.a1_in1k"
WEIGHTS_VARIABLE = "MDATA_WEIGHTS"

_REPOSITORY, _FILE = f"timm/{BACKBONE}", "model.safetensors"
OFFLINE_CURE = (
    f"Without a network, fetch https://huggingface.co/{_REPOSITORY}/resolve/main/{_FILE} elsewhere, "
    f"save it as {BACKBONE}.safetensors in a folder, and set {WEIGHTS_VARIABLE} to that folder."
)


def find_weights() -> Path | None:
    """The backbone's file if it is on this computer. Never uses the network."""
    if folder := os.environ.get(WEIGHTS_VARIABLE):
        named = Path(folder, f"{BACKBONE}.safetensors")
        return named if named.is_file() else None
    cached = try_to_load_from_cache(_REPOSITORY, _FILE)
    return Path(cached) if isinstance(cached, str) else None


def provide_weights(reporter: Reporter) -> Path:
    if found := find_weights():
        return found
    if folder := os.environ.get(WEIGHTS_VARIABLE):
        raise MdataError(f"{WEIGHTS_VARIABLE} names {folder}, which has no {BACKBONE}.safetensors. {OFFLINE_CURE}")
    reporter.say(f"Downloading the pretrained backbone {_REPOSITORY} (47 MB, once).")
    try:
        return Path(hf_hub_download(_REPOSITORY, _FILE))
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        raise MdataError(f"The backbone could not be downloaded ({type(error).__name__}). {OFFLINE_CURE}") from error
