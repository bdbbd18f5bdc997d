"""Estimates how common each class is among some posts, and what that goes with."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from ...errors import InputError, unknown_name
from ...input_pipeline.labelled.examples import LabelledData, fold_label
from ...input_pipeline.labelled.label_order import in_order
from ...input_pipeline.tables.grouping import Grouping, folded_name
from ..estimation.design import Design, Domain, Outcome
from ..estimation.regression import Regression
from ..estimation.shares import LABELS_ALONE, PPI, estimate_share, model_weight, posts_worth_reading
from ..evaluation.metrics import classification_scores
from ..evaluation.rating_metrics import rating_scores
from .answers import AnswerReader, Answers, RatingScale, chunks
from .cells import Cells
from .covariates import Covariate, covariate, require_estimable, term_matrix, terms_of
from .findings import Estimate, Line, Sampling, coefficient_fields, compared, share_fields
from .independence import require_typical, why_unusable
from .population import Population
from .predictions import ModelPredictions, Predictions
from .random_sample import RandomSample

_MAX_COMPARED = 100  # groups


class Analysis(NamedTuple):
    by: tuple[str, ...] = ()
    regress: tuple[str, ...] = ()
    per: str | None = None
    day_first: bool | None = None
    differences: bool = False
    authors: str | None = None  # their column
    only: str | None = None  # a label


@dataclasses.dataclass(frozen=True)
class Study:
    """The sheets give only labels. All that can be is checked before the model reads a post."""

    predictions: Predictions
    population: Population
    sample: RandomSample
    analysis: Analysis
    labels: list[str]  # the model's, and then any others
    shown: list[int]
    true: Float[np.ndarray, "labelled labels"]
    multi_label: bool
    scale: RatingScale | None
    grouping: Grouping | None
    covariates: list[Covariate]
    authors: Int[np.ndarray, "posts"] | None

    @classmethod
    def of(
        cls,
        predictions: Predictions,
        population: Population,
        sheets: LabelledData,
        analysis: Analysis,
        *,
        assume_random: bool,
    ) -> Self:
        sample = RandomSample.of(sheets, population, assume_random=assume_random)
        if sheets.examples[0].rating is None:
            labels, scale = _all_labels(predictions, sheets), None
            true = sample.vote_shares(labels)
        else:
            labels, ratings = list(predictions.labels), sample.mean_ratings()
            if not np.ptp(ratings):
                raise InputError(f"every rating in {sample.name} is {ratings[0]:g}; label more")
            scale = RatingScale(float(ratings.min()), float(ratings.max()))
            true = scale.scaled(ratings)[:, None]
        covariates = [covariate(population, name, *analysis[2:4]) for name in analysis.regress]
        if covariates:
            require_estimable(covariates, sample.positions)
        return cls(
            *(predictions, population, sample, analysis, labels, _shown(labels, analysis.only)),
            *(true, sheets.multi_label, scale, _grouping(analysis, population), covariates),
            _authors(population, analysis.authors) if analysis.authors else None,
        )

    @property
    def groups(self) -> list[str]:
        return self.population.groups(self.grouping).order if self.grouping else []

    @property
    def period(self) -> str | None:
        return self.grouping and self.population.groups(self.grouping).period

    def estimate(self) -> Estimate:
        predictions, sample = self.predictions, self.sample
        learned = [
            it for chunk in chunks(self.population) for it in predictions.in_training(*chunk)
        ]
        unusable = why_unusable(np.array(learned, bool), sample, predictions.name)
        cells = self._cells()
        answers, design = self._answers(cells, is_usable=not unusable)
        domains = cells.domains(design)
        outcomes = self._outcomes(answers, is_usable=not unusable)
        if not unusable:
            self._require_typical(answers, domains[0])

        scale, shown = self.scale or RatingScale(0, 1), self.shown
        weights = {label: model_weight(domains[0], outcomes[label]) for label in shown}
        shares = {
            label: [estimate_share(domain, outcomes[label], weights[label]) for domain in domains]
            for label in shown
        }
        lines = []
        for place, (group, domain) in enumerate(zip([None, *self.groups], domains, strict=True)):
            plain = domain.cell_weights @ _means(answers.chosen, answers.read, domain.cells)
            for label in shown:
                outcome = outcomes[label]
                alone = estimate_share(domain, outcome._replace(predicted=0 * outcome.predicted))
                fields = share_fields(shares[label][place], alone, float(plain[label]), scale)
                sizes = {"posts": domain.posts, "labelled": len(domain.rows)}
                lines.append({"group": group, "label": self.labels[label], **fields, **sizes})
        joint_tests, differences = [], []
        if self.analysis.differences:
            by_label = {self.labels[label]: shares[label][1:] for label in shown}
            repeats = 2 if len(shown) == len(self.labels) == 2 and not self.multi_label else 1
            joint_tests, differences = compared(by_label, self.groups, scale, repeats)
        return Estimate(
            *(
                lines,
                joint_tests,
                differences,
                list(self._coefficients(cells, domains[0], outcomes)),
            ),
            source=predictions.name,
            scores={} if unusable else self._scores(answers),
            sampling=self._sampling(int(answers.read.sum())),
            by=self._grouped_by(),
            period=self.period,
            is_rating=bool(self.scale),
            findings=list(self._findings(answers, learned, unusable)),
        )

    def _grouped_by(self) -> str | None:
        """A date comes last, as in the groups' names."""
        by, day_first = self.analysis.by, self.analysis.day_first
        if by[1:]:
            by = sorted(by, key=lambda name: self.population.is_dated(name, day_first))
        return " and ".join(by) or None

    def _cells(self) -> Cells:
        groups = self.population.group_numbers(self.grouping) if self.grouping else None
        values = [column for each in self.covariates for column in each[1:]]
        return Cells.of(self.sample.positions, self.sample.strata, groups, self.authors, values)

    def _answers(self, cells: Cells, *, is_usable: bool) -> tuple[Answers, Design]:
        predictions, population, sampled = self.predictions, self.population, self.sample.positions
        reader = AnswerReader(
            predictions, population, cells.of_post, sampled, len(self.labels), self.scale
        )
        is_slow = isinstance(predictions, ModelPredictions)
        if not is_slow or all(map(predictions.are_stored, population.tables)):
            answers = reader.read(np.ones(len(population), bool))
            return answers, cells.design(answers.read)
        predictions.choose_arithmetic(*next(chunks(population)), len(population))
        first = reader.read(in_sample := np.isin(np.arange(len(population)), sampled))
        domains = cells.domains(cells.design(np.bincount(cells.of_post)))
        outcomes = self._outcomes(first, is_usable=is_usable)
        weighted = [(outcome, model_weight(domains[0], outcome)) for outcome in outcomes]
        needs = [max(posts_worth_reading(it, *each) for each in weighted) for it in domains]
        wanted = cells.to_read(np.maximum(needs[1:] or needs, needs[0]))
        answers = first.plus(reader.read(wanted & ~in_sample))
        return answers, cells.design(answers.read)

    def _outcomes(self, answers: Answers, *, is_usable: bool) -> list[Outcome]:
        """Answers that are all 0 on the sample give the model no weight."""
        means = _means(answers.probabilities, answers.read)
        columns = zip(self.true.T, answers.on_sample.T * is_usable, means.T, strict=True)
        return [Outcome(*each, is_rating=bool(self.scale)) for each in columns]

    def _require_typical(self, answers: Answers, whole: Domain) -> None:
        on_sample = np.column_stack([answers.on_sample, answers.on_sample.max(axis=1)])
        sums = np.column_stack([answers.probabilities, answers.confidence])
        means = whole.weights @ on_sample, whole.cell_weights @ _means(sums, answers.read)
        require_typical(*means, whole.kish_size, self.sample, self.predictions.name)

    def _coefficients(
        self, cells: Cells, whole: Domain, outcomes: Sequence[Outcome]
    ) -> Iterator[Line]:
        if not self.covariates:
            return
        regression = Regression(whole, term_matrix(self.covariates, cells.first_posts))
        for label in self.shown:
            outcome = outcomes[label]
            if self.scale:  # so that the intercept is one of the ratings, and is tested against 0
                offset = self.scale.low / (self.scale.high - self.scale.low)
                outcome = Outcome(*(offset + values for values in outcome[:3]), is_rating=True)
            found, weight = regression.fit(outcome)
            for term, coefficient in zip(terms_of(self.covariates), found, strict=True):
                fields = coefficient_fields(term, coefficient, self.scale)
                yield {
                    "label": self.labels[label],
                    **fields,
                    "method": PPI if weight else LABELS_ALONE,
                }

    def _scores(self, answers: Answers) -> dict[str, Any]:
        """A lot settles a tie among the coders."""
        if self.scale:
            groups = np.arange(len(self.true))
            return rating_scores(self.true[:, 0], answers.chosen_on_sample[:, 0], groups)
        votes = self.true + np.random.default_rng(0).normal(0, 1e-9, self.true.shape)
        winners = votes > 0.5 if self.multi_label else votes == votes.max(axis=1, keepdims=True)
        true, predicted = (
            [tuple(np.flatnonzero(row).tolist()) for row in rows]
            for rows in (winners, answers.chosen_on_sample)
        )
        return classification_scores(true, predicted, self.labels)

    def _sampling(self, read: int) -> Sampling:
        sample = self.sample
        return Sampling(
            *(len(self.population), len(sample.votes), read),
            drawn_by=sample.grouping and " and ".join(sample.grouping.by[0].split(",")),
            strata=int(sample.strata.max()) + 1,
            disputed=sum(len(set(votes)) > 1 for votes in sample.votes.values()),
            settled=sample.settled,
            authors=self.analysis.authors,
        )

    def _findings(
        self, answers: Answers, learned: Sequence[bool | None], unusable: str
    ) -> Iterator[str]:
        name, posts, read = self.predictions.name, len(self.population), answers.read.sum()
        if read < posts:
            yield (
                f"The model read {read:,} of the {posts:,} posts, drawn at random, as more would "
                "hardly narrow the intervals. These allow for that."
            )
        yield from (
            f"Posts with {why}, left out: {n:,}" for why, n in self.population.dropped.items()
        )
        yield from self.sample.findings
        if new := self.labels[len(self.predictions.labels) :]:
            yield f"Labels that only the sample has: {', '.join(new)}"
        if unanswered := int(answers.unanswered.sum()):
            yield f"Posts with no {'rating' if self.scale else 'class'} from {name}: {unanswered:,}"
        if unusable:
            yield f"Only the labels are used, because {unusable}"
        elif None in (learned[position] for position in self.sample.positions):
            yield "The estimates hold only if the model did not learn from the sample's labels"


def _means(
    sums: np.ndarray, read: Int[np.ndarray, "cells"], cells: np.ndarray | slice = slice(None)
) -> np.ndarray:
    return sums[cells] / read[cells, None].clip(1)


def _all_labels(predictions: Predictions, sheets: LabelledData) -> list[str]:
    named = {fold_label(label) for label in predictions.labels}
    new = [label for label in sheets.labels if fold_label(label) not in named]
    if len(new) == len(sheets.labels) > 0:
        sheets.label_ids(predictions.labels)  # refuses, and shows the model's labels
    return [*predictions.labels, *new]


def _shown(labels: list[str], only: str | None) -> list[int]:
    shown = [it for it in in_order(labels) if not only or fold_label(it) == fold_label(only)]
    if not shown:
        raise unknown_name("class for --only", only or "", labels)
    return list(map(labels.index, shown))


def _grouping(analysis: Analysis, population: Population) -> Grouping | None:
    by, regress, per, day_first, *_ = analysis
    names = (name for name in regress if "=" not in name)
    has_trend = per and any(population.is_dated(name, day_first, "--regress") for name in names)
    if per and not (by or has_trend):
        raise InputError("--per would have no effect, as no column of --regress holds dates")
    if not by:
        return None
    if has_trend and not any(population.is_dated(name, day_first) for name in by):
        per = None
    groups = len(population.groups(grouping := Grouping(by, per, day_first)).order)
    if analysis.differences and not 2 <= groups <= _MAX_COMPARED:
        raise InputError(
            f"--differences compares 2 to {_MAX_COMPARED} groups, and --by makes {groups:,}; "
            "choose another column, or for dates a trend with --regress"
        )
    return grouping


def _authors(population: Population, name: str) -> Int[np.ndarray, "posts"]:
    """A post without one is taken for its author's only post."""
    numbers: dict[str | int, int] = {}
    cells = population.column(name, "--group-column").cells
    keys = (folded_name(cell) or position for position, cell in enumerate(cells))
    authors = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    if len(numbers) < 2:
        raise InputError(f"{name!r} is the same for every post; leave out --group-column")
    return authors
