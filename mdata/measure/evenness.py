"""Checks two markers against the rocks.

Any two markers fit some perspective. But under the right one, rocks come out about as large in each part of a pile.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdata.core.objects import Floats
from mdata.measure.markers import Marker, far_side
from mdata.measure.scale import PhotoScale, Scale, perspective_scale
from mdata.pages.language import tr

_MIN_ROCKS = 30
_MOST_TREND = 1.2  # far rocks' size over near ones', less two standard errors
_SIDEWAYS_ODDS = 3  # a low bar, as markers that are side by side already suggest it


def contradiction(
    markers: Sequence[Marker], fitted: PhotoScale, places: Floats, widths_px: Floats, scale: Scale, photo_name: str
) -> str | None:
    """Why the whole rocks at `places` speak against the `fitted` scale, if they do."""
    usable = [marker for marker in markers if not marker.fault]
    if len(usable) != 2 or len(places) < _MIN_ROCKS or scale.is_far_given or scale.far != "top" or fitted.refusal:
        return None
    nearness = scale.nearness(places)
    log_sizes = np.log(widths_px / fitted.pixels_per_mm(nearness))
    if far := far_side(usable, least_ratio=1):
        sideways = replace(scale, far=far)
        marker_nearness = sideways.nearness(np.array([marker.place for marker in usable]))
        marker_scales = np.array([marker.pixels_per_mm for marker in usable])
        other = perspective_scale(marker_nearness, marker_scales, sideways.nearness(places))
        sideways_log_sizes = np.log(widths_px / other.pixels_per_mm(sideways.nearness(places)))
        if _log_odds(sideways_log_sizes, log_sizes) > math.log(_SIDEWAYS_ODDS):
            return tr(
                'its markers and rocks suggest that the photo lies on its side. If so, add --far "{photo}={far}". '
                'If it is upright, add --far "{photo}=top"',
                photo=photo_name,
                far=far,
            )
    if _least_trend(nearness, log_sizes) > _MOST_TREND:
        return tr(
            "its two markers make the far rocks much larger than the near ones, so one may not be a marker. "
            'If both are, add --far "{photo}=top"',
            photo=photo_name,
        )
    return None


def _log_odds(log_sizes: Floats, other_log_sizes: Floats) -> float:
    """For the first of two readings of the same rocks, if sizes are log-normal."""
    known = np.isfinite(log_sizes + other_log_sizes)
    if known.sum() < _MIN_ROCKS:
        return 0
    variance, other_variance = (max(sizes[known].var(), 1e-6) for sizes in (log_sizes, other_log_sizes))
    return float(known.sum() / 2 * math.log(other_variance / variance))


def _least_trend(nearness: Floats, log_sizes: Floats) -> float:
    """How many times larger the far rocks are than the near ones, at least. Large rocks often roll to the near toe."""
    known = np.isfinite(log_sizes)
    far, near = np.quantile(nearness[known], [0.05, 0.95])
    if far == near:
        return 1
    (slope, _), covariance = np.polyfit(nearness[known], log_sizes[known], 1, cov=True)
    return math.exp((-slope - 2 * math.sqrt(covariance[0, 0])) * (near - far))
