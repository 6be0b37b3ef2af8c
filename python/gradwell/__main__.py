"""The `gradwell` command, which becomes the package's own executable."""

import os
import signal
import sys
from typing import NoReturn

from gradwell._local_cluster import EXECUTABLE


def main() -> NoReturn:
    # Python ignores these, and the executable would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(EXECUTABLE, ["gradwell", *sys.argv[1:]])


if __name__ == "__main__":
    main()
