"""A classifier's scores, from its confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int


def classification_scores(
    confusion: Int[np.ndarray, "true predicted"], labels: Sequence[str]
) -> dict[str, Any]:
    """As in scikit-learn, macro-F1 leaves out a label that is neither true nor predicted."""
    from sklearn.metrics import precision_recall_fscore_support  # slow to import

    true, predicted = np.nonzero(confusion)
    present = np.union1d(true, predicted)
    by_label: Any = precision_recall_fscore_support(
        true,
        predicted,
        labels=present,
        sample_weight=confusion[true, predicted],
        zero_division=0,  # pyright: ignore[reportArgumentType]
    )
    return {
        "macro_f1": float(np.mean(by_label[2])),
        "accuracy": float(np.trace(confusion) / confusion.sum()),
        "per_label": {
            labels[label]: {
                "precision": float(p),
                "recall": float(r),
                "f1": float(f1),
                "rows": int(n),
            }
            for label, p, r, f1, n in zip(present, *by_label, strict=True)
        },
    }
