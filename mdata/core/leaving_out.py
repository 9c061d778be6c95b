"""A few images that cannot be read stop no command."""

from collections.abc import Sequence

from mdata.core.errors import MdataError
from mdata.core.images import ImageError
from mdata.core.progress import Reporter
from mdata.core.words import first_few

_NAMED = 5


def leave_out(errors: Sequence[ImageError], total: int, reporter: Reporter) -> None:
    """Names them. Where they are most of the `total`, a folder or a drive is away, and to go on would mislead."""
    if 2 * len(errors) > total:
        raise MdataError(f"{len(errors):,} of {total:,} images cannot be read. The first is {errors[0]}.")
    named = first_few(errors, _NAMED, ", which `mdata audit` finds")
    reporter.say("\n  ".join(["Left out with their copies, as they cannot be read:", *named]))
