"""What class each object looks like, judged by all the other objects. Nothing here reads an image or a project."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from scipy.special import softmax

from mdata.core.objects import Floats, Indices

Features = NDArray[np.float32]

_SWAP_RATE = 0.02  # the share of the labels that is expected to have the wrong class
_SHAPE_WEIGHT = 0.4  # of a box's area, and of its aspect, beside its embedding
_LANDMARKS = 1500
_RIDGE, _JITTER = 0.5, 0.05
_USUAL_SLOPE, _PULL = 6.0, 0.05  # of the calibration, and how hard it is held to that
_AT_ONCE = 4096


def class_probabilities(vectors: Features, sizes: Floats, classes: Indices) -> Floats:
    """(objects, classes). `sizes` are widths and heights in shares of the image, and `classes` count from 0.

    An object's own label has no say in its row. Those of its relatives have, since this is no score.
    """
    width, height = np.log(sizes.clip(min=1e-4)).T
    shapes = _standardised(np.column_stack([width + height, width - height]).astype(np.float32))
    features = np.hstack([_standardised(vectors) / vectors.shape[1] ** 0.5, _SHAPE_WEIGHT * shapes])
    is_class = classes[:, None] == np.arange(classes.max() + 1)
    scores = _left_out_scores(features, is_class.astype(np.float32), _landmarks(classes))
    return _calibrated(scores, is_class)


def swap_chances(probabilities: Floats, classes: Indices) -> Floats:
    """That each label is wrong, by Bayes' rule: seldom, unless the object looks very unlike its class."""
    right = probabilities[np.arange(len(classes)), classes]
    swapped = (1 - right) * _SWAP_RATE / (probabilities.shape[1] - 1)
    return np.asarray(swapped / (swapped + right * (1 - _SWAP_RATE)))


def _standardised(values: Features) -> Features:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-4)


def _landmarks(classes: Indices) -> Indices:
    """The objects that all are compared with. The classes take turns, so that a rare one is not left out."""
    shuffled = np.random.default_rng(0).permutation(len(classes))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    turns = np.arange(len(classes)) - np.searchsorted(classes[by_class], classes[by_class])
    return by_class[np.argsort(turns, kind="stable")[:_LANDMARKS]]


def _left_out_scores(features: Features, targets: Features, landmark_rows: Indices) -> Floats:
    """Kernel ridge regression on landmarks (Nyström), whose leave-one-out predictions need only one fit."""
    landmarks, width = features[landmark_rows], 2 * features.var(axis=0).sum() + 1e-6
    mean = targets.mean(axis=0)

    def kernel(rows: Features) -> Features:
        distances = (rows**2).sum(axis=1)[:, None] + (landmarks**2).sum(axis=1) - 2 * rows @ landmarks.T
        return np.asarray(np.exp(-distances / width))

    def blocks() -> Iterator[tuple[Floats, Features]]:
        for start in range(0, len(features), _AT_ONCE):
            yield kernel(features[start : start + _AT_ONCE]).astype(float), targets[start : start + _AT_ONCE] - mean

    normal = _RIDGE * kernel(landmarks) + _JITTER * np.eye(len(landmarks))
    moments = np.zeros((len(landmarks), targets.shape[1]))
    for similarities, centred in blocks():
        normal += similarities.T @ similarities
        moments += similarities.T @ centred
    factor = cholesky(normal, lower=True)
    weights = solve_triangular(factor, moments, lower=True)
    residuals = []
    for similarities, centred in blocks():
        whitened = solve_triangular(factor, similarities.T, lower=True).T
        leverages = (whitened**2).sum(axis=1, keepdims=True)
        residuals.append((centred - whitened @ weights) / (1 - leverages))
    return np.asarray(targets - np.concatenate(residuals))


def _calibrated(scores: Floats, is_class: NDArray[np.bool_]) -> Floats:
    """A softmax with a slope and an offset for each class, fitted to labels of which some are swapped."""
    count = scores.shape[1]
    label_chances = np.where(is_class, 1 - _SWAP_RATE, _SWAP_RATE / (count - 1))  # given each true class
    usual = np.repeat([_USUAL_SLOPE, 0], count)

    def probabilities(parameters: Floats) -> Floats:
        return np.asarray(softmax(scores * parameters[:count] + parameters[count:], axis=1))

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        predicted = probabilities(parameters)
        joint = predicted * label_chances
        likelihoods = joint.sum(axis=1, keepdims=True)
        errors = predicted - joint / likelihoods
        gradient = np.concatenate([(errors * scores).sum(axis=0), errors.sum(axis=0)])
        offsets = parameters - usual
        return _PULL * offsets @ offsets - np.log(likelihoods).sum(), gradient + 2 * _PULL * offsets

    return probabilities(minimize(loss_and_gradient, usual, jac=True, method="L-BFGS-B").x)
