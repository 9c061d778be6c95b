"""The Python API. Each command of the command line is one call here.

Methods import what only they need, so that a quick command does not wait for torch or scipy.
"""

from mdata.project.data import Data
from mdata.project.detectors import Detectors
from mdata.project.field import Field
from mdata.project.review import Review


class Project(Data, Detectors, Review, Field):
    """The project at or above `folder`; if there is none, the first import makes one in `folder`.

    Mistakes raise `mdata.MdataError`. Pass a `Reporter` to hear of progress.
    """
