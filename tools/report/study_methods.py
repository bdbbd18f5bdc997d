"""One paragraph on a whole study, which the user can put into a paper."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

from ... import __version__
from ...train.estimation.shares import LABELS_ALONE, MODEL_ALONE, PPI
from ...train.study.covariates import INTERCEPT
from ...train.study.findings import Estimate, Line
from .methods import main_metric


class Coding(NamedTuple):
    coders: int
    agreement: Line | None  # on all the labels, if any post has two


def study_methods(estimate: Estimate, coding: Coding, about_model: str) -> str:
    parts = _draw(estimate), _coders(estimate, coding), _shares(estimate, about_model)
    return " ".join(sentence for part in (*parts, _inference(estimate)) for sentence in part)


def _draw(estimate: Estimate) -> Iterator[str]:
    posts, labelled, _, drawn_by, strata, *_ = estimate.sampling
    if drawn_by:
        yield (
            f"Of {posts:,} posts, we labelled a random sample of {labelled:,}, stratified by "
            f"{drawn_by} ({strata:,} strata), and weighted each by the posts that it stands for."
        )
    else:
        yield f"Of {posts:,} posts, we labelled a simple random sample of {labelled:,}."


def _coders(estimate: Estimate, coding: Coding) -> Iterator[str]:
    sampling, line = estimate.sampling, coding.agreement
    if not line:
        whom = f"one of {coding.coders} coders" if coding.coders > 1 else "one coder"
        yield f"Each was labelled by {whom}."
        return
    alpha = ""
    if line["alpha"] is not None:
        alpha = (
            f", and Krippendorff's alpha was {line['alpha']:.2f} ({line['kind']}; 95% interval "
            f"{line['low']:.2f} to {line['high']:.2f})"
        )
    yield (
        f"There were {coding.coders} coders. On the {line['posts']:,} posts that more than "
        f"one of them saw, they agreed {line['agreement']:.0%} of the time{alpha}."
    )
    if sampling.settled:
        yield f"The final label of {sampling.settled:,} posts was settled afterwards."
    if sampling.disputed:
        how = (
            "their mean was taken"
            if estimate.is_rating
            else "each label counted by its share of the votes"
        )
        yield f"On the {sampling.disputed:,} posts where the coders still disagreed, {how}."


def _shares(estimate: Estimate, about_model: str) -> Iterator[str]:
    counts = collections.Counter(line["method"] for line in estimate.shares)
    what, kind = (
        ("the mean rating", "means") if estimate.is_rating else ("each class's share", "shares")
    )
    opening = f"We estimated {what}{f', overall and by {estimate.by},' if estimate.by else ''}"
    if not (counts[PPI] or any(line["method"] == PPI for line in estimate.coefficients)):
        yield f"{opening} with pragmax {__version__}, from these labels alone."
    else:
        posts, _, read, *_ = estimate.sampling
        which = (
            "all the posts" if read == posts else f"a random {read:,} posts that held the sample"
        )
        yield (
            f"{opening} with pragmax {__version__}, by prediction-powered inference (PPI++; "
            f"Angelopoulos, Duchi and Zrnic, 2023). The answers for {which} came from "
            f"{estimate.source}, and were corrected by their errors on the sample."
        )
        yield from filter(None, [about_model])
        key, metric = main_metric(estimate.scores)
        low, high = estimate.scores[f"{key}_interval"]
        yield (
            f"On the sample, their {metric} was {estimate.scores[key]:.2f} (95% bootstrap interval "
            f"{low:.2f} to {high:.2f})."
        )
        if counts[LABELS_ALONE]:
            yield (
                f"For {counts[LABELS_ALONE]:,} of the {counts.total():,} {kind}, the model could "
                "not narrow the interval, and the labels alone were used."
            )
    if counts[MODEL_ALONE]:
        yield (
            f"For {counts[MODEL_ALONE]:,} {kind}, the group had no labelled post, and the tables "
            "show the model's uncorrected guess."
        )


def _inference(estimate: Estimate) -> Iterator[str]:
    scope = (
        "with a finite-population correction, so they describe these posts and no wider population"
    )
    if authors := estimate.sampling.authors:
        scope = f"with variances clustered by {authors}, so they describe a wider population"
    kind = "Wilson intervals at the effective sample size"
    if estimate.is_rating:
        kind = (
            "score intervals for the mean of a bounded scale (Wilson's, with the ratings' variance)"
        )
    yield (
        f"The 95% intervals are {kind}, {scope}. They take "
        "the sample's labels as true, and each holds for one estimate at a time."
    )
    if estimate.differences:
        yield (
            "The interval of a difference combines those of its two groups (Newcombe, 1998). "
            "Groups were compared by chi-square "
            "tests at the effective sample sizes (Rao and Scott, 1981), without a "
            f"finite-population correction. The p-values of the {len(estimate.differences):,} "
            "pairwise comparisons, and those of the joint tests, were adjusted by Holm's method."
        )
    if estimate.coefficients:
        kind = "linear regression" if estimate.is_rating else "logistic regression for each class"
        firth = "" if estimate.is_rating else ", with pseudo-observations after Firth (1993)"
        terms = dict.fromkeys(
            f"{it['term'].partition(': ')[0]} (against {it['reference']})"
            if it["reference"]
            else it["term"]
            for it in estimate.coefficients
            if it["term"] != INTERCEPT
        )
        errors = "cluster-robust" if authors else "robust"
        yield f"We fitted a prediction-powered {kind}{firth}, and {errors} standard errors."
        yield f"Its predictors were {'; '.join(terms)}."
        if not authors:
            yield "Its intervals have a finite-population correction, and its p-values have none."
