"""The values of the config key `objective`."""

import enum


class ObjectiveKind(enum.StrEnum):
    MASKED_TOKENS = "masked_tokens"
    NEXT_TOKEN = "next_token"
    SURROGATE = "surrogate"
    JOINT = "joint"
    CLASSIFIER = "classifier"


ON_TASKS = (ObjectiveKind.CLASSIFIER, ObjectiveKind.NEXT_TOKEN)  # the others read a corpus
WITHOUT_LABELS = (ObjectiveKind.MASKED_TOKENS, ObjectiveKind.NEXT_TOKEN)
