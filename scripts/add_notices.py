"""Adds to a wheel the licences of the libraries that it is built from.

Usage: add_notices.py WHEEL DEBIAN_PACKAGE...

Run it before `auditwheel repair`, which lists the new files in the wheel's RECORD.
"""

import importlib.metadata
import re
import sys
import zipfile
from pathlib import Path, PurePosixPath

COMMON = Path("/usr/share/common-licenses")


def debian_notices(packages: list[str]) -> dict[str, str]:
    """Each library's copyright file, and the common texts that those only refer to.

    A file covers all of its source package, so some texts are for parts that are not in the wheel.
    """
    notices = {
        package.removesuffix("-dev"): Path("/usr/share/doc", package, "copyright").read_text(
            "utf-8"
        )
        for package in packages
        if package.endswith("-dev")
    }
    cited = set(re.findall(rf"{COMMON}/([\w.-]*\w)", "".join(notices.values())))
    return notices | {name: (COMMON / name).read_text("utf-8") for name in cited}


def main(path: str, *packages: str) -> None:
    notices = {
        "nanobind": importlib.metadata.distribution("nanobind").read_text("licenses/LICENSE")
    }
    if COMMON.is_dir():
        notices |= debian_notices(list(packages))
    else:
        print("this is not Debian, so add the libraries' licences yourself", file=sys.stderr)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as wheel:
        (record,) = (name for name in wheel.namelist() if name.endswith(".dist-info/RECORD"))
        for name, text in sorted(notices.items()):
            if text is None:
                sys.exit(f"{name} is installed without its licence")
            wheel.writestr(str(PurePosixPath(record).parent / "licenses" / name), text)


if __name__ == "__main__":
    main(*sys.argv[1:])
