"""What a table's owner should know of it before training."""

import collections
import dataclasses
import itertools
from typing import Self

from .encoding import EncodedData
from .examples import AUGMENTED, DEV, TEST, TRAIN

_FEW_ROWS = 10
_NAMED = 5


@dataclasses.dataclass(frozen=True)
class DataReport:
    counts: dict[str, dict[str, int]]  # rows, by label and then split
    findings: list[str]

    @classmethod
    def of(cls, encoded: EncodedData) -> Self:
        labelled = encoded.labelled
        label_ids = labelled.label_ids(labelled.labels)
        splits = [split for split in (TRAIN, AUGMENTED, DEV, TEST) if labelled.rows_in(split)]
        counts = {label: dict.fromkeys(splits, 0) for label in labelled.labels}
        copies = collections.defaultdict[tuple[int, str | None], list[int]](list)
        for row, (example, ids) in enumerate(zip(labelled.examples, label_ids, strict=True)):
            if example.split != AUGMENTED:
                copies[int(labelled.hashes[row]), example.pair].append(row)
            for label in ids:
                counts[labelled.labels[label]][example.split] += 1

        repeated = [rows for rows in copies.values() if len(rows) > 1]
        at_odds = [rows for rows in repeated if len({label_ids[row] for row in rows}) > 1]
        leaked = [rows for rows in repeated if len({labelled.examples[n].split for n in rows}) > 1]
        scarce = [repr(label) for label, rows in counts.items() if rows[TRAIN] < _FEW_ROWS]

        train = labelled.rows_in(TRAIN)
        unused = len(train) + len(labelled.rows_in(AUGMENTED)) - len(labelled.with_augmented(train))

        def lines(groups: list[list[int]]) -> str:
            shown = (
                ", ".join(str(labelled.examples[n].line) for n in group[:3]) for group in groups
            )
            return f" (lines {'; '.join(itertools.islice(shown, _NAMED))})"

        found = {
            **{f"Rows with {reason}, left out": n for reason, n in labelled.dropped.items()},
            f"Texts cut to {encoded.max_length} tokens": encoded.truncated,
            "Rows to which no label applies": label_ids.count(()),
            "Rows that repeat or nearly repeat another": sum(len(rows) - 1 for rows in repeated),
            "Augmented rows whose original is no training row, left out": unused,
            f"Repeated texts whose labels differ{lines(at_odds)}": len(at_odds),
            f"Texts in several splits, used in only one{lines(leaked)}": len(leaked),
            f"Labels with under {_FEW_ROWS} training rows, whose scores are unreliable "
            f"({', '.join(scarce[:_NAMED])})": len(scarce),
        }
        findings = [f"{what}: {count:,}" for what, count in found.items() if count]
        if labelled.columns.get("group"):
            sizes = collections.Counter(labelled.groups.tolist()).values()
            findings.append(f"Groups: {len(sizes):,}, of which the largest has {max(sizes):,} rows")
        if labelled.hidden_cues:
            findings.append(
                "Hashtags and emoji that give a label away, hidden from the model "
                f"(see --keep-cues): {' '.join(labelled.hidden_cues)}"
            )
        return cls(counts, findings)
