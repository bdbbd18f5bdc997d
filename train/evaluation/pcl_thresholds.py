"""Fits the thresholds of a detector of patronizing language to held-out paragraphs."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from .calibration import Calibration
from .fitting import Calibrator, LogitArray, fit_scaling, label_thresholds, with_same_labels
from .metrics import LabelIds, as_matrix, f1_scores


def calibrator(*, expected_f1: bool) -> Calibrator:
    """The one choice for `train` and `reproduce`, so that their thresholds agree."""
    return calibrate_for_f1 if expected_f1 else calibrate_last


def calibrate_last(
    logits: LogitArray, true: Sequence[LabelIds], multi_label: bool, fixed: tuple[float, ...] = ()
) -> Calibration:
    """As in the paper, whose thresholds are on the network's own probabilities."""
    calibration = Calibration(multi_label, thresholds=fixed)
    if len(true) and not fixed:
        truth = as_matrix(true, logits.shape[1])
        calibration = fit_scaling(logits, truth, multi_label, with_biases=False)
        thresholds = label_thresholds(calibration.probabilities(logits), truth)
        calibration = dataclasses.replace(calibration, thresholds=thresholds)
    return with_same_labels(calibration, logits, true)


def calibrate_for_f1(
    logits: LogitArray, true: Sequence[LabelIds], multi_label: bool, fixed: tuple[float, ...] = ()
) -> Calibration:
    """Gives each of several labels the threshold at which its probabilities expect the best F1.

    That threshold is half of that F1 (Lipton et al., 2014). It varies less than the one that scores
    best on a few positive rows. It spends precision freely on a label that was hardly learned.
    """
    if fixed or not (multi_label and len(true)):
        return calibrate_last(logits, true, multi_label, fixed)
    calibration = fit_scaling(logits, as_matrix(true, logits.shape[1]), multi_label)
    surest_first = -np.sort(-calibration.probabilities(logits), axis=0)
    hits, chosen = surest_first.cumsum(axis=0), np.arange(1, len(logits) + 1)[:, None]
    best_f1 = f1_scores(hits, hits[-1], chosen).max(axis=0)
    return dataclasses.replace(calibration, thresholds=tuple((best_f1 / 2).tolist()))
