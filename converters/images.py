"""Bare images, which come in unlabelled, or as empty on the user's word."""

from mdata.converters.folder import Folder
from mdata.converters.intake import Intake
from mdata.converters.reading import Reading, ReadOptions
from mdata.core.objects import NO_OBJECTS


def read(folder: Folder, options: ReadOptions) -> Reading:
    intake = Intake(folder, options)
    intake.add_remaining(NO_OBJECTS if options.empty else None)
    return intake.finish()
