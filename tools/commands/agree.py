"""Measure how far coders agree, and write their disagreements to a sheet.

Fill in that sheet's column `label`, and give it to `finetune`, `evaluate` or `estimate` beside
the coders' own sheets. It then overrides them.

examples:
  pragmax agree random-ann.xlsx random-bo.xlsx --out random-final.xlsx
  pragmax agree coded.csv --coder-columns ann,bo,cy --json
"""

import argparse
import json

from .. import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help_text = "a filled sheet from each coder, or one table with all their labels"
    parser.add_argument("sheets", nargs="+", metavar="SHEET", help=help_text)
    help_text = "write the disagreements to this new sheet"
    parser.add_argument("--out", type=options.place, metavar="SHEET", help=help_text)
    parser.add_argument("--json", action="store_true", help=options.LINES_HELP)
    parser.add_argument("--classes", metavar="FILE", help=options.CHOICES_HELP)
    options.add_options(parser, *options.READ_OPTIONS, *options.CODER_OPTIONS, "pair_column")
    options.add_options(parser, "multi_label", "label_order")


def run(arguments: argparse.Namespace) -> None:
    from ...input_pipeline.tables.raw_posts import open_tables
    from ..actions.sampling import compare_coders
    from ..report.agreement import print_agreement

    sheets = open_tables(arguments.sheets, options.read_options(arguments))
    lines, _ = compare_coders(sheets, arguments.out, vars(arguments))
    if arguments.json:
        print(*(json.dumps(line, ensure_ascii=False) for line in lines), sep="\n")
    else:
        print_agreement(lines)
