"""Smooth random patterns, as single-channel coarse fields. Lengths are shares of the frame's longer side."""

import cv2
import numpy as np

from mdata.augment.exposure import LUMINANCE, Exposure, Field


def clouds(shape: tuple[int, int], rng: np.random.Generator, cells: int = 3, octaves: int = 5) -> Field:
    """Patches at several scales, with mean near 0 and spread near 1. The largest is 1/`cells` across."""
    rows, columns = shape
    field = np.zeros((1, 1), np.float32)
    for octave in range(octaves):
        across = cells * 2**octave / max(shape)
        size = round(columns * across) + 2, round(rows * across) + 2
        finer = rng.standard_normal(size[::-1], dtype=np.float32) * np.float32(0.85 * 0.55**octave)
        field = cv2.resize(field, size, interpolation=cv2.INTER_CUBIC) + finer
    return np.asarray(cv2.resize(field, (columns, rows), interpolation=cv2.INTER_CUBIC), dtype=np.float32)


def squared_distances(shape: tuple[int, int], place_xy: tuple[float, ...]) -> Field:
    """From a place that is given as shares of the width and the height."""
    across, down = (
        np.square((np.arange(length, dtype=np.float32) + 0.5 - np.float32(share * length)) / max(shape))
        for length, share in zip(shape[::-1], place_xy, strict=True)
    )
    return np.asarray(down[:, None] + across, dtype=np.float32)


def spread(field: Field, reach: float) -> Field:
    """Blurred over `reach`; done small, since wide blurs are slow."""
    rows, columns = field.shape[:2]
    shrink = max(1, int(reach * max(rows, columns) / 2))
    small = cv2.resize(field, (max(1, columns // shrink), max(1, rows // shrink)), interpolation=cv2.INTER_AREA)
    blurred = cv2.GaussianBlur(small, (0, 0), reach * max(small.shape[:2]))
    return np.asarray(cv2.resize(blurred, (columns, rows)), dtype=np.float32)


def lamplight(exposure: Exposure) -> Field:
    """How brightly the air is lit, judged from the surfaces behind it: most where the lamps point."""
    luminance = np.asarray(cv2.transform(exposure.light(), LUMINANCE), dtype=np.float32)
    return 0.6 * spread(luminance, 0.1) + 0.4 * float(luminance.mean()) + np.float32(0.004)


def discs(
    shape: tuple[int, int], rng: np.random.Generator, count: int, radii: tuple[float, float], blur: float
) -> Field:
    """Out-of-focus spots from 0 to 1, mostly small and faint."""
    canvas = np.zeros(shape, np.uint8)
    (rows, columns), (smallest, largest) = shape, radii
    xs, ys, sizes, strengths = rng.random((count, 4)).T
    radii_cells = smallest * (largest / smallest) ** (sizes * sizes) * max(shape)
    sixteenths = np.rint(16 * np.array([xs * columns, ys * rows, radii_cells])).astype(int)
    for x, y, radius, level in zip(*sixteenths.tolist(), (50 + 205 * strengths**2).tolist(), strict=True):
        cv2.circle(canvas, (x, y), radius, level, -1, cv2.LINE_AA, shift=4)
    return spread(canvas.astype(np.float32) / 255, blur)
