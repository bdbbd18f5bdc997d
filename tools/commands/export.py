"""Write a folder that `transformers` loads in PyTorch.

A model with mean pooling also opens in sentence-transformers.

example:
  pragmax export runs/classifier --out exported
"""

import argparse

from .. import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_out_folder(parser, local=True)
    help_text = "export a surrogate model with its hashtag or emoji head, not as a bare encoder"
    parser.add_argument("--keep-head", action="store_true", help=help_text)


def run(arguments: argparse.Namespace) -> None:
    from ...train.export.transformers import export
    from ...train.model_io.folder import ModelFolder

    folder = ModelFolder.open(arguments.model, unfinished=arguments.unfinished)
    difference = export(folder, arguments.out, keep_head=arguments.keep_head)
    if difference is None:
        print(f"exported to {arguments.out}; not checked, as PyTorch is not installed")
    else:
        print(f"exported to {arguments.out}; PyTorch agrees to {difference:.0e}")
