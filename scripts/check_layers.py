"""Checks that each layer includes only those that src/CMakeLists.txt defines before it, and that
all take the JSON library from the header that makes it strict."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> int:
    defined = re.findall(r"^gradwell_layer\((\w+)", (ROOT / "src/CMakeLists.txt").read_text(), re.M)
    layers = ["gradwell", *defined, "cli", "python"]
    faults = [
        f"{path.relative_to(ROOT)} includes {included}/, which is a later layer"
        for path in sorted([*ROOT.glob("include/*/*.h"), *ROOT.glob("src/*/*.[hc]*")])
        for included in re.findall(r'^#include "(\w+)/', path.read_text(), re.M)
        if layers.index(included) > layers.index(path.parent.name)
    ]
    faults += [
        f"{path.relative_to(ROOT)} must include base/json_library.h, not nlohmann/json.hpp"
        for path in sorted([*ROOT.glob("src/*/*.[hc]*"), *ROOT.glob("tests/*/*.[hc]*")])
        if "<nlohmann/json.hpp>" in path.read_text() and path.name != "json_library.h"
    ]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
