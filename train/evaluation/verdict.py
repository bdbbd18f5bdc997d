"""Says in one sentence whether a classifier is any good."""

from collections.abc import Mapping

from .metrics import Lead

CHANCE = "chance"
_CLEAR_GAP = 0.05  # in macro-F1; a reader would take a wider one for a win or a loss
_NAMES = {
    CHANCE: "guessing",
    "majority": "always giving the commonest answer",
    "TF-IDF": "counting words (TF-IDF)",
}


def verdict(macro_f1: float, leads: Mapping[str, Lead]) -> str:
    """Against the strongest baseline. A lead counts only if its whole interval is above zero."""
    strongest = min(leads, key=lambda name: leads[name].difference)
    rival = strongest if leads[CHANCE].low > 0 else CHANCE
    lead, name = leads[rival], _NAMES[rival]
    if lead.low > 0:
        finding = f"is better than {name}"
    elif lead.high < 0:
        finding = f"is worse than {name}"
    else:
        finding = (
            f"cannot be told apart from {name} on so few rows"
            if abs(lead.difference) > _CLEAR_GAP
            else f"cannot be told apart from {name}"
        )
    theirs = macro_f1 - lead.difference
    return f"The model {finding}: its macro-F1 is {macro_f1:.3f}, against {theirs:.3f}."
