"""Errors and warnings. The extension module finds them here by name."""

import os
import sys
import warnings
from types import FrameType


class Error(Exception):
    """The base of all the others, and any failure that has no class of its own."""


class InvalidArgument(Error, ValueError):
    """The call or its input is wrong. Nothing was changed, and the client stays usable."""


class Timeout(Error, TimeoutError):
    """The deadline passed. If part of an update may have been applied, the message says so."""


class DataLoss(Error):
    """State that a server had acknowledged is gone."""


class ResourceExhausted(Error):
    """A server or this process ran out of memory, disk or connections."""


class PermissionDenied(Error):
    """The caller may not do this."""


class Superseded(Error):
    """The initialising trainer was silent for so long that another was elected."""


def warn(message: str) -> None:
    """Warns at the line of the user's own code that led here."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
