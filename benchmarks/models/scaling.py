"""Prints the predicted scaling of some exported networks. See docs/benchmarks.md."""

import argparse
import subprocess
from pathlib import Path

from cases import arguments_of

CASES = ["resnet50/1", "bert-base/1x128", "mobilenet-v2/1"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `dnnl-ops bench --predict`."
    )
    parser.add_argument("command")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", default=CASES, metavar="MODEL/CASE")
    parser.add_argument("-t", "--threads", default="1,2,4,8,16,32,64")
    options, others = parser.parse_known_args()
    predict = [options.command, "bench", "--predict", "--threads", options.threads, *others]
    for name in options.cases:
        print(f"\n{name}", flush=True)
        subprocess.run(predict + arguments_of(options.folder / name), check=True)


if __name__ == "__main__":
    main()
