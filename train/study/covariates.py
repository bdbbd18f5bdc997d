"""Turns columns of the posts into the terms of a regression."""

import collections
import datetime
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from ...errors import InputError, unknown_name
from ...input_pipeline.labelled.ratings import as_number
from ...input_pipeline.labelled.votes import is_missing
from ...input_pipeline.tables.grouping import dates_in, folded_name, groups_of, usual_period
from ..estimation.regression import Terms
from .population import Column, Population

INTERCEPT = "intercept"
_MAX_TERMS, _LEAST_LABELS_EACH = 200, 5
_NUMBERS_FOR_EACH_STRAY = 3  # different values
_DAYS = {"day": 1, "week": 7, "month": 365.25 / 12}


class Term(NamedTuple):
    name: str
    reference: str | None = None  # the value that a category is compared with
    scale: float = 1  # by which its values are divided in the matrix


class Covariate(NamedTuple):
    terms: list[Term]
    term_of_post: Int[np.ndarray, "posts"]  # -1 for the reference
    values: Float[np.ndarray, "posts"]


def covariate(
    population: Population, name: str, per: str | None, day_first: bool | None
) -> Covariate:
    """Dates are a trend and numbers a slope. Other values are compared with the commonest.

    `party=Greens` makes any column one of categories, and names the one to compare with.
    """
    name, _, chosen = (name, "", "") if population.tables[0].find((name,)) else name.partition("=")
    column = population.column(name, "--regress")
    if chosen:
        return _categories(column, chosen.strip())
    if dates := dates_in(column.cells, column.name, day_first, required=bool(column.period)):
        period = per or column.period or usual_period(dates)
        first = min(moments[0].date() for moments in dates.values())
        days = {cell: (it[0].date() - first) / datetime.timedelta(1) for cell, it in dates.items()}
        periods = {cell: day / _DAYS[period] for cell, day in days.items()}
        return _slope(f"{column.name}, per {period}", column, periods)
    numbers = {cell: as_number(cell) for cell in set(column.cells) if not is_missing(cell)}
    strays = [cell for cell, number in numbers.items() if number is None]
    if strays and len(numbers) >= _NUMBERS_FOR_EACH_STRAY * len(strays):
        raise InputError(
            f"{column.name!r} holds {min(strays)[:40]!r} among its numbers; write a plain number "
            f"there or, if they are categories, name one to compare with, as in {name}=1"
        )
    if numbers and None not in numbers.values():
        return _slope(column.name, column, {cell: it or 0.0 for cell, it in numbers.items()})
    return _categories(column, None)


def _categories(column: Column, chosen: str | None) -> Covariate:
    names, order, _ = groups_of(column.cells, column.name, column.period)
    allowed = [value for value in order if not chosen or folded_name(value) == folded_name(chosen)]
    if not allowed:
        raise unknown_name(f"value of {column.name!r}", chosen or "", order[:50])
    reference = max(allowed, key=collections.Counter(names).__getitem__)
    if not (others := [value for value in order if value != reference]):
        raise InputError(f"{column.name!r} is {reference!r} for every post; leave it out")
    places = {value: place for place, value in enumerate(others)}
    terms = [Term(f"{column.name}: {value}", reference) for value in others]
    return Covariate(terms, np.array([places.get(it, -1) for it in names]), np.ones(len(names)))


def _slope(name: str, column: Column, numbers: dict[str, float]) -> Covariate:
    if gaps := sum(cell not in numbers for cell in column.cells):
        raise InputError(
            f"{column.name!r} is empty for {gaps:,} posts, which a slope cannot place; fill it in, "
            "or make it a column of categories, in which a blank is one too"
        )
    values = np.array([numbers[cell] for cell in column.cells])
    scale = float(np.abs(values).max()) or 1.0
    return Covariate([Term(name, scale=scale)], np.zeros(len(values), int), values / scale)


def terms_of(covariates: Sequence[Covariate]) -> list[Term]:
    return [Term(INTERCEPT), *(term for each in covariates for term in each.terms)]


def term_matrix(covariates: Sequence[Covariate], posts: Int[np.ndarray, "rows"]) -> Terms:
    blocks = [scipy.sparse.csr_array(np.ones((len(posts), 1)))]
    for terms, term_of_post, values in covariates:
        rows = np.flatnonzero(term_of_post[posts] >= 0)
        entries = values[posts[rows]], (rows, term_of_post[posts[rows]])
        blocks.append(scipy.sparse.csr_array(entries, shape=(len(posts), len(terms))))
    return scipy.sparse.hstack(blocks, format="csr")


def require_estimable(
    covariates: Sequence[Covariate], sampled: Int[np.ndarray, "labelled"]
) -> None:
    terms = terms_of(covariates)
    if len(terms) > (most := min(_MAX_TERMS, len(sampled) // _LEAST_LABELS_EACH)):
        raise InputError(
            f"--regress makes {len(terms):,} terms, and {len(sampled):,} labelled posts bear at "
            f"most {most}; choose columns with fewer values"
        )
    matrix = term_matrix(covariates, sampled).toarray()
    triangle = np.linalg.qr(matrix, mode="r")
    lengths = np.linalg.norm(matrix, axis=0)
    for term, length, own in zip(terms, lengths, np.abs(np.diag(triangle)), strict=True):
        if not length:
            raise InputError(
                f"no labelled post has {term.name!r}; draw a sample with `--random --by` that "
                "column, or merge its rare values"
            )
        if own < 1e-6 * length:
            raise InputError(
                f"among the labelled posts, {term.name!r} follows from the other terms, so its "
                "effect cannot be told from theirs; give --regress fewer columns, or label more"
            )
