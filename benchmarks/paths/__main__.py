import argparse

from benchmarks.paths import PARTS, run

parser = argparse.ArgumentParser(description="Time everyday paths beside the plain way.")
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
parser.add_argument("--quick", action="store_true", help="small inputs, to check that it runs")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"no part {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
run(arguments.quick, arguments.parts)
