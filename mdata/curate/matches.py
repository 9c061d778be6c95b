"""Matches between the keypoints of two images, and whether they agree on how the images lie."""

from typing import NamedTuple

import numpy as np

from mdata.core.objects import Flags
from mdata.curate.keypoints import Keypoints, Points, Poses

_MIN_DISTANCE_PX = 8  # of a keypoint's level. Nearer keypoints share their pixels, and so are no second witness


class Matches(NamedTuple):
    """Each match alone says how the second image lies: mirrored or not, then turned and scaled by `factors`."""

    first_points: Points  # conjugated where `mirrored`
    second_points: Points
    factors: Points
    mirrored: Flags
    second_sizes: Points  # real: pixels of the second image for each of its keypoint's level

    @classmethod
    def of(cls, first_keypoints: Keypoints, second_keypoints: Keypoints) -> Matches:
        first, second = Poses.of(first_keypoints), Poses.of(second_keypoints)
        mirrored = first.mirrored != second.mirrored
        first_points = np.where(mirrored, first.points.conj(), first.points)
        first_axes = np.where(mirrored, first.axes.conj(), first.axes)
        factors = np.asarray(second.axes / first_axes, np.complex64)
        return cls(first_points, second.points, factors, mirrored, np.abs(second.axes))

    def at(self, index: object) -> Matches:
        return Matches(*(column[index] for column in self))  # type: ignore[call-overload]

    def agree_with(self, others: Matches, tolerance: float) -> Flags:
        """Whether each of two matches predicts where the other lies, to within that share. The arrays broadcast."""
        first_step = others.first_points - self.first_points
        second_step = others.second_points - self.second_points
        distance = np.abs(second_step)
        error = np.maximum(
            np.abs(first_step * self.factors - second_step), np.abs(first_step * others.factors - second_step)
        )
        is_apart = distance > _MIN_DISTANCE_PX * self.second_sizes
        return np.asarray((error < tolerance * distance) & is_apart & (self.mirrored == others.mirrored))
