"""The question that a model is asked about each post, and the answers that it is offered."""

import shlex
from collections.abc import Sequence

from ...errors import InputError
from ...input_pipeline.labelled.classes import ClassDescription
from ...input_pipeline.tables.rows import LABEL_COLUMNS
from ..model_io.pretrained import PretrainedModel

MOST_UNKNOWN = 0.05  # of the letters in the posts
_LONGEST_OPTIONS = 300  # characters, since every post is read with them
_MOST_NAMED = 8
_SAY_NOTHING = (*LABEL_COLUMNS, "rating", "score")


def answers_for(classes: Sequence[ClassDescription]) -> tuple[str, ...]:
    """A wording for each class. There is none at all if a class is only a number, or the like."""
    answers = tuple(described.answer for described in classes)
    return answers if all(answers) else ()


def asking(
    model: PretrainedModel, question: str | None, classes: Sequence[ClassDescription]
) -> PretrainedModel:
    """Listing the classes after the question added 0.02 of macro-F1 from 32 labels."""
    if not question:
        raise InputError(
            f'{model.name} answers questions; add one, as in --question "Is this post ironic?"'
        )
    answers = answers_for(classes)
    is_short = len(" - ".join(answers)) <= _LONGEST_OPTIONS
    return model.with_question(question, answers if is_short else ())


def proposed_flag(classes: Sequence[ClassDescription], label_column: str, rating: bool) -> str:
    """As it would be typed into a shell."""
    subject, answers = label_column.replace("_", " "), answers_for(classes)
    is_telling = subject.replace(" ", "").isalpha() and subject.casefold() not in _SAY_NOTHING
    if rating:
        question = f"How much {subject if is_telling else '…'} does this post show?"
    elif answers and len(answers) <= _MOST_NAMED:
        question = f"Which describes this post best: {', '.join(answers[:-1])} or {answers[-1]}?"
    elif is_telling:
        question = f"What is the {subject} of this post?"
    else:
        question = "What is this post about?" if answers else "Is this post …?"
    return f"--question {shlex.quote(question)}"
