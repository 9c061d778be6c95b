"""The errors that users see. Each message names the cause and, where there is one, the cure."""

RUNTIME_CURE = "Install the Microsoft Visual C++ Redistributable (x64): https://aka.ms/vs/17/release/vc_redist.x64.exe"


class MdataError(Exception):
    """A problem in the data or in the project's state. The command line exits with 1."""


class UsageError(MdataError):
    """Arguments that cannot work for any data. The command line exits with 2."""
