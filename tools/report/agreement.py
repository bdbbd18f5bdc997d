"""Shows what `agree` found."""

from collections.abc import Sequence

from ...train.study.findings import Line
from .terminal import print_table

_RELIABLE, _TENTATIVE = 0.8, 0.667  # Krippendorff's own marks


def print_agreement(lines: Sequence[Line]) -> None:
    rows = [
        (
            line["label"] or "all labels",
            "none"
            if line["alpha"] is None
            else "{alpha:.2f} ({low:.2f} to {high:.2f})".format(**line),
            f"{line['agreement']:.0%}",
            *(line["posts"], line["disagreements"]),
        )
        for line in lines
    ]
    print_table([("", "alpha (95% interval)", "agreement", "posts", "disagreements"), *rows])
    if lines[1:]:
        print("A class is set against all the others. Its posts are those that any coder gave it.")
    print(f"\n{_verdict(lines[0])}")


def _verdict(line: Line) -> str:
    if (alpha := line["alpha"]) is None:
        return "There is no alpha, as every coder gave the same label to every post."
    reading = "is usually taken as reliable"
    if alpha < _RELIABLE:
        reading = "allows tentative conclusions" if alpha >= _TENTATIVE else "is low"
        reading += f" ({_RELIABLE} is reliable). Clearer rules for the classes would raise it"
    return f"Krippendorff's {line['kind']} alpha of {alpha:.2f} {reading}."
