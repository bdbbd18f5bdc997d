"""`reproduce pcl`: its flags, and its report."""

import argparse
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...errors import refuse_unused, unknown_name
from ...train.pcl.systems import MINILM, RECOMMENDED, SYSTEMS, Classical, Member
from .. import options
from ..terminal import print_table

if TYPE_CHECKING:
    from ...input_pipeline.files.places import Place
    from ...train.pcl.members import Members

_ALL = "all"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = f"{_ALL}, or any of {', '.join(SYSTEMS)} (default: {RECOMMENDED})"
    parser.add_argument("--systems", nargs="+", action="extend", metavar="NAME", help=about)
    about = f"in place of every member's encoder: {options.MODEL_HELP}"
    parser.add_argument("--init", metavar="MODEL", help=about)
    about = "the organisers' split, or one of 80 to 20 as the paper draws it (default: official)"
    parser.add_argument("--split", choices=("official", "paper"), default="official", help=about)
    about = "replace the answers in dev/ and test/ with those of the first system named"
    parser.add_argument("--overwrite", action="store_true", help=about)
    options.add_word_vectors(parser)
    about = f"a table of text and vector, such as ELMo's, in place of {MINILM}'s"
    parser.add_argument("--vectors", type=options.place, metavar="FILE", help=about)
    options.add_translators(parser)


def run(arguments: argparse.Namespace, overrides: Mapping[str, Any]) -> None:
    from ...input_pipeline.files.locks import locked
    from ...train.pcl.comparisons.vectors import Vectors
    from ...train.pcl.members import Members
    from ...train.pcl.study import MEMBERS, Study

    out = arguments.out
    vectors = Vectors(arguments.data, out, arguments.vectors, arguments.init)
    known = {vectors.in_name(name): name for name in SYSTEMS} | {name: name for name in SYSTEMS}
    typed = [it for each in arguments.systems or [RECOMMENDED] for it in each.lower().split(",")]
    names = [it.replace("-", "_") for name in typed for it in (SYSTEMS if name == _ALL else [name])]
    for name in names:
        if name not in known:
            raise unknown_name("system", name, known)

    given = ("split", "init", "word_vectors", "translators", "prompts")
    choices = {name: vars(arguments)[name] for name in given}
    members = Members(
        arguments.data, out / MEMBERS, overrides=overrides, vectors=vectors, **choices
    )
    terms = members.terms()
    _refuse_unused(arguments, members, [known[name] for name in names])
    terms.claim(out)
    with locked(out):
        study, skipped = Study(members, out, overwrite=arguments.overwrite), {}
        for name in dict.fromkeys(known[name] for name in names):
            if reason := study.run(name, SYSTEMS[name]):
                skipped[vectors.in_name(name)] = reason
            _report(out)
        print_table(_report(out))
    for name, reason in skipped.items():
        print(f"skipped {name}: {reason}")


def _refuse_unused(arguments: argparse.Namespace, members: "Members", names: Sequence[str]) -> None:
    def members_of(names: Iterable[str]) -> list[Member]:
        systems = (SYSTEMS[name] for name in names)
        return [
            it for system in systems if not isinstance(system, Classical) for it in system.everyone
        ]

    # Keys hold for the whole folder, and so also for systems that are added later.
    unused_keys, trained = members.unused_keys(members_of(SYSTEMS)), members_of(names)
    refuse_unused(members.overrides, unused_keys, "the config key {}".format)
    unused = {}
    if not any(members.recipe(it).network and it.encoder != MINILM for it in trained):
        unused["word_vectors"] = "a recurrent network, such as lsan"
    if not any(MINILM in name for name in names):
        unused["vectors"] = f"systems with {MINILM} in their names"
    if not any(it.augmentation == "back-translation" for it in trained):
        unused |= dict.fromkeys(("translators", "prompts"), "back_translation")
    options.refuse_unused_flags(arguments, unused)


def _report(out: "Place") -> Sequence[Sequence[str]]:
    """Of every system in the folder."""
    from ...train.pcl.study import Outcome
    from .pcl_tables import COLUMNS, result_rows, tables
    from .tables import write_results

    places = {name: place for place, name in enumerate(SYSTEMS)}
    outcomes = sorted(
        Outcome.all_in(out), key=lambda it: (places.get(it.declared, len(places)), it.system)
    )
    found = tables(outcomes)
    write_results(out, result_rows(outcomes), found, COLUMNS)
    return found[0].rows
