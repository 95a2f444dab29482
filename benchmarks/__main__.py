"""Run the benchmarks one after another, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

from benchmarks._harness import NEEDS_DATA, argument_parser, output_folder, timed

NAMES = sorted(["calibration", *(path.stem for path in Path(__file__).parent.glob("[!_]*.py"))])


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(NAMES)}")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.names) - set(NAMES)):
        parser.error(f"no benchmark is named {', '.join(unknown)}; choose among {', '.join(NAMES)}")
    flags = ["--output", str(output_folder(arguments))]
    flags += ["--quick"] if arguments.quick else []
    flags += ["--data", str(arguments.data)] if arguments.data else []

    outcomes, failed = [], False
    for name in arguments.names or NAMES:
        command = [sys.executable, "-m", f"benchmarks.{name}", *flags]
        status, seconds = timed(lambda command=command: subprocess.call(command))
        outcome = {0: "done", NEEDS_DATA: "skipped: needs --data"}.get(status, "FAILED")
        failed |= outcome == "FAILED"
        outcomes.append(f"{name:<24}{seconds:6.0f} s  {outcome}")
    print("", *outcomes, sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
