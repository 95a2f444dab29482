"""Fit some tables of the suite, and print a line for each. No page is written."""

import argparse
from pathlib import Path

import pandas as pd

import dmmi
from benchmarks.additive._suite_figures import summary, table_figures
from benchmarks.peers import add_to_record
from benchmarks.tables import forty


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="by default all")
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds suite/")
    parser.add_argument("--record-as", metavar="PEER", help="add the seconds to the peers' record")
    arguments = parser.parse_args()
    known = forty.losses(arguments.data)
    if unknown := sorted(set(arguments.tables) - set(known)):
        parser.error(f"no table is named {', '.join(unknown)}; choose among {', '.join(known)}")

    print(f"dmmi {dmmi.__version__} in {Path(dmmi.__file__).parents[1]}")
    tables = {}
    for name in arguments.tables or known:
        figures = table_figures(arguments.data, name)
        if arguments.record_as:
            entry = {"seconds": round(figures["Seconds"], 3), "version": f"dmmi {dmmi.__version__}"}
            add_to_record(("suite", name, arguments.record_as), entry)
        widths = [max(len(heading), 9) for heading in figures.index]
        if not tables:
            print(" " * 15, *map(str.rjust, figures.index, widths), sep="  ")
        texts = [f"{value:.0f}" if value >= 1000 else f"{value:.4g}" for value in figures]
        print(f"{name:<15}", *map(str.rjust, texts, widths), sep="  ", flush=True)
        tables[name] = figures
    print("", summary(pd.DataFrame(tables).T).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
