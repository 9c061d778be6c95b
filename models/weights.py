"""Where pretrained weights come from: a folder that the user names, else their publisher."""

import os
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

from mdata.core.errors import MdataError
from mdata.core.progress import Reporter

WEIGHTS_VARIABLE = "MDATA_WEIGHTS"
MIRROR_CURE = "Where huggingface.co is blocked, as in China, set HF_ENDPOINT to the address of a mirror."

_HUB_FILE = "model.safetensors"
_TAGS = {"convnext_atto": "d2_in1k", "convnext_pico": "d1_in1k", "darknet53": "c2ns_in1k"}  # timm's, of their training

# A timeout that is set to years, to mean "never", overflows in the hub's HTTP client. A day serves as well.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)


class Pretrained(NamedTuple):
    file_name: str  # in the user's folder
    url: str
    repository: str | None = None  # on the model hub

    @classmethod
    def backbone(cls, name: str) -> Pretrained:
        return cls.of_timm(f"{name}.{_TAGS.get(name, 'a1_in1k')}")

    @classmethod
    def of_timm(cls, tagged: str) -> Pretrained:
        url = f"https://huggingface.co/timm/{tagged}/resolve/main/{_HUB_FILE}"
        return cls(f"{tagged}.safetensors", url, f"timm/{tagged}")

    @property
    def offline_cure(self) -> str:
        return (
            f"Without a network, fetch {self.url} elsewhere, "
            f"save it as {self.file_name} in a folder, and set {WEIGHTS_VARIABLE} to that folder."
        )

    def find(self) -> Path | None:
        """The file if it is on this computer. Never uses the network."""
        if folder := os.environ.get(WEIGHTS_VARIABLE):
            place: object = Path(folder, self.file_name)
        else:
            place = try_to_load_from_cache(self.repository, _HUB_FILE) if self.repository else self._in_torch_cache()
        return Path(place) if isinstance(place, str | Path) and os.path.isfile(place) else None

    def provide(self, reporter: Reporter) -> Path:
        if file := self.find():
            return file
        if folder := os.environ.get(WEIGHTS_VARIABLE):
            raise MdataError(f"{WEIGHTS_VARIABLE} names {folder}, which has no {self.file_name}. {self.offline_cure}")
        reporter.say(f"Downloading the pretrained weights {self.repository or self.file_name} (once).")
        try:
            if self.repository:
                return Path(hf_hub_download(self.repository, _HUB_FILE))
            import torch

            torch.hub.load_state_dict_from_url(self.url, map_location="cpu", check_hash=True, weights_only=True)
            return self._in_torch_cache()
        except Exception as error:  # the clients let their HTTP libraries' errors through
            cure = f"{MIRROR_CURE} {self.offline_cure}" if self.repository else self.offline_cure
            raise MdataError(f"{self.file_name} could not be downloaded ({type(error).__name__}). {cure}") from error

    def _in_torch_cache(self) -> Path:
        import torch  # here, as a look for weights on the hub must not cost its seconds

        return Path(torch.hub.get_dir(), "checkpoints", self.file_name)


_COCO_FILE = "retinanet_resnet50_fpn_coco-eeacb38b.pth"
COCO_RETINANET = Pretrained(_COCO_FILE, f"https://download.pytorch.org/models/{_COCO_FILE}")
DINOV2 = Pretrained.of_timm("vit_small_patch14_reg4_dinov2.lvd142m")
