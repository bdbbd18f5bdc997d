"""pragmax as a scikit-learn estimator."""

import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ...errors import InputError
from ...input_pipeline.labelled.examples import fold_label
from ...input_pipeline.storage.model_files import RUN_MODEL
from ...train.model_io.run_manifest import SCORES
from .classifiers import Model, finetune_knowing, load
from .frames import texts_of


class Classifier(ClassifierMixin, BaseEstimator):
    """Classifies raw texts, with one label each. `fit` does what `finetune` does.

    The parameters are keywords of `finetune`, and `options` is a dict of any others. Once it is
    fitted, `model_` is its `Model`, which lives in a temporary folder and in any pickle.
    """

    def __init__(
        self,
        init: str | None = None,
        *,
        question: str | None = None,
        frozen: bool = False,
        pooling: str | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        max_length: int | None = None,
        folds: int | None = None,
        seed: int = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.init, self.frozen, self.pooling, self.epochs = init, frozen, pooling, epochs
        self.batch_size, self.learning_rate, self.max_length = batch_size, learning_rate, max_length
        self.question, self.folds, self.seed, self.options = question, folds, seed, options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if (kind := type_of_target(y)) not in ("binary", "multiclass"):
            raise InputError(f"y is {kind}; give one class for each text, or use `finetune`")
        classes, numbers = np.unique(column_or_1d(y), return_inverse=True)
        names = [" ".join(str(label).split()) for label in classes]
        if len({*map(fold_label, names)} - {""}) < len(names):  # as with `a` and `A`
            names = [str(number) for number in range(len(names))]
        table = {"text": _texts(X), "label": [names[number] for number in numbers]}
        keywords = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params(deep=False).items()
        }
        keywords |= {"multi_label": False, **(keywords.pop("options") or {})}
        if sample_weight is not None:
            table["weight"], keywords["weight_column"] = list(sample_weight), "weight"
        self.model_ = _in_new_folder(
            lambda out: finetune_knowing(names, table, out=out, label_column="label", **keywords)
        )
        self.classes_, self._names = classes, names
        return self

    def predict_proba(self, X: Any) -> Float[np.ndarray, "texts classes"]:
        """An empty text gets each class's share of the labelled rows."""
        check_is_fitted(self)
        found = self.model_.probabilities(_texts(X))
        columns = dict(zip(self.model_.labels, found.T, strict=True))
        ordered = np.array([columns.get(name, 0 * found[:, 0]) for name in self._names], float).T
        return np.where(np.isnan(ordered).any(axis=1, keepdims=True), self._prior(), ordered)

    def predict(self, X: Any) -> np.ndarray:
        """By the model's thresholds, which can favour a rare class over the most probable."""
        check_is_fitted(self)
        answers = self.model_.predict(_texts(X))
        commonest = int(self._prior().argmax())
        return self.classes_[[self._names.index(name) if name else commonest for name in answers]]

    def _prior(self) -> Float[np.ndarray, "classes"]:
        scored = (self.model_.scores or {})["per_label"]
        rows = np.array([scored[name]["rows"] if name in scored else 0 for name in self._names])
        return rows / rows.sum()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        state = {**state}
        if model := state.pop("model_", None):
            run = Path(model.name)
            files = (*(run / RUN_MODEL).rglob("*"), run / SCORES)
            state["files"] = {
                file.relative_to(run).as_posix(): file.read_bytes()
                for file in files
                if file.is_file()
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = state.pop("files", {})
        super().__setstate__(state)

        def unpacked(folder: Path) -> Model:
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            return load(folder)

        if files:
            self.model_ = _in_new_folder(unpacked)


def _in_new_folder(make: Callable[[Path], Model]) -> Model:
    """The folder lasts as long as the model."""
    scratch = tempfile.TemporaryDirectory(prefix="pragmax-", ignore_cleanup_errors=True)
    model = make(Path(scratch.name))
    weakref.finalize(model, scratch.cleanup)
    return model


def _texts(X: Any) -> list[str]:
    if isinstance(X, np.ndarray) and X.ndim == 2:
        if X.shape[1] != 1:
            raise InputError(f"X has {X.shape[1]} columns; give raw texts, with no vectorizer")
        X = X[:, 0]
    if hasattr(X, "tocsr"):
        raise InputError("X is a sparse matrix; give raw texts, with no vectorizer")
    return texts_of(X)
