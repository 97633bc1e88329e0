"""Records the public interface of a build in stored/, unless it breaks what is recorded there.

usage: record.py BUILD [--force]

--force is for a change that only looks like a break, such as a member at the end of a struct that
Weir allocates, and for what has not been released.
"""

import lzma
import sys
from pathlib import Path

import c_interface
import names

ROOT = Path(__file__).resolve().parents[2]
ABI, NAMES = (Path(__file__).with_name("stored") / name for name in ("libweir.abi.xz", "names.txt"))


def recorded_abi():
    return lzma.decompress(ABI.read_bytes())


def main(build, *flags):
    abi, lines = c_interface.describe(ROOT), names.find(ROOT, Path(build).resolve())
    lost = names.broken(NAMES.read_text().splitlines(), lines)
    faults = "\n".join([c_interface.changes(recorded_abi(), abi), *lost]).strip()
    if faults and flags != ("--force",):
        sys.exit(f"{faults}\n\nThis would break programs, so nothing is recorded.")
    if c_interface.differences(recorded_abi(), abi):
        ABI.write_bytes(lzma.compress(abi))
    NAMES.write_text("\n".join([*lines, ""]))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
