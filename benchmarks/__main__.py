"""Run the benchmarks one after another, each in a process of its own.

Further flags, such as `--only`, go to the benchmark, if only one is named.
"""

import subprocess
import sys

from benchmarks._harness import NEEDS_DATA, argument_parser, output_folder, timed

# Each page's name, and the module that writes it.
MODULES = {
    "additive": "additive.accuracy",
    "additive_bands": "additive.bands",
    "additive_cluster": "additive.cluster",
    "additive_monotone": "additive.monotone",
    "additive_speed": "additive.speed",
    "additive_suite": "additive.suite",
    "calibration": "calibration",
    "cluster": "shared.cluster",
    "dependent": "calibration.dependent",
    "export": "shared.export",
    "false_alarms": "shared.false_alarms",
    "grades_and_trials": "calibration.grades_and_trials",
    "intervals": "shared.intervals",
    "isotonic": "monotone.isotonic",
    "lasso": "lasso.accuracy",
    "lasso_synthetic": "lasso.synthetic",
    "link": "additive.link",
    "monotone": "monotone.accuracy",
    "monotone_losses": "monotone.losses",
    "near_net": "monotone.near_net",
    "questions": "calibration.questions",
    "shrunk_paper": "lasso.shrunk_paper",
    "shrunk_speed": "lasso.shrunk_speed",
    "sizing": "shared.sizing",
    "startup": "shared.startup",
    "storage": "shared.storage",
    "survival": "additive.survival",
    "tariffs": "additive.tariffs",
}
NAMES = list(MODULES)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(NAMES)}")
    arguments, further = parser.parse_known_args()
    if further and len(arguments.names) != 1:
        parser.error(f"name exactly one benchmark before {' '.join(further)}")
    if unknown := sorted(set(arguments.names) - set(NAMES)):
        parser.error(f"no benchmark is named {', '.join(unknown)}; choose among {', '.join(NAMES)}")
    flags = ["--output", str(output_folder(arguments))]
    flags += ["--quick"] if arguments.quick else []
    flags += ["--data", str(arguments.data)] if arguments.data else []

    outcomes, failed = [], False
    for name in arguments.names or NAMES:
        command = [sys.executable, "-m", f"benchmarks.{MODULES[name]}", *flags, *further]
        status, seconds = timed(lambda command=command: subprocess.call(command))
        outcome = {0: "done", NEEDS_DATA: "skipped: needs --data"}.get(status, "FAILED")
        failed |= outcome == "FAILED"
        outcomes.append(f"{name:<24}{seconds:6.0f} s  {outcome}")
    print("", *outcomes, sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
