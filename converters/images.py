"""Bare images, which come in unlabelled."""

from mdata.converters.folder import Folder
from mdata.converters.intake import Intake
from mdata.converters.reading import Reading, ReadOptions


def read(folder: Folder, options: ReadOptions) -> Reading:
    intake = Intake(folder, options)
    intake.add_unlabelled()
    return intake.finish()
