"""`tailrace backup`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tailrace.cli.reports import remark
from tailrace.state.backup import back_up

EXAMPLES = """
tailrace backup plant/ backups/monday/
tailrace backup tailrace-data /mnt/usb/tailrace-data
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA_DIR", help="it may be in use")
    parser.add_argument("target", type=Path, metavar="TARGET_DIR", help="a new or empty folder")


def main(options: Namespace) -> int:
    back_up(options.data, options.target)
    remark(f"Backed up {options.data} to {options.target}, which --data can name.")
    return 0
