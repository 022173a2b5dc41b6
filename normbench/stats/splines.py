"""Maximizing a likelihood that is known on a grid, as edgeR does for each taxon's dispersion."""

import numpy as np

from normbench.data.table import Floats


def find_spline_peaks(heights: Floats, grid: Floats) -> Floats:
    """Maximize each row's cubic spline over an evenly spaced `grid`, next to its best point.

    >>> grid = np.arange(5.0)
    >>> find_spline_peaks(-((grid[None] - 1.25) ** 2), grid).round(9).tolist()
    [1.25]
    """
    rows, best = np.arange(len(heights)), heights.argmax(axis=1)
    heights = heights - heights[rows, best][:, None]
    curvatures = _compute_second_derivatives(heights)
    peaks, highest = best.astype(np.float64), np.zeros(len(heights))
    for left in np.clip([best - 1, best], 0, len(grid) - 2):
        start, end = curvatures[rows, left], curvatures[rows, left + 1]
        constant, quadratic, cubic = heights[rows, left], start / 2, (end - start) / 6
        linear = heights[rows, left + 1] - constant - quadratic - cubic
        with np.errstate(divide="ignore", invalid="ignore"):  # a segment without a maximum
            t = linear / (np.sqrt(quadratic**2 - 3 * cubic * linear) - quadratic)
            height = constant + t * (linear + t * (quadratic + t * cubic))
        better = (t > 0) & (t < 1) & (height > highest)
        peaks[better], highest[better] = (left + t)[better], height[better]
    return grid[0] + peaks * (grid[1] - grid[0])


def _compute_second_derivatives(heights: Floats) -> Floats:
    """At unit spacing; each end's third derivative is that of the four nearest points' cubic."""
    point_count = heights.shape[1]
    system = 4 * np.eye(point_count) + np.eye(point_count, k=1) + np.eye(point_count, k=-1)
    system[0, :2] = system[-1, -2:] = -1, 1
    third = np.diff(heights, 3)
    known = np.column_stack([third[:, 0], 6 * np.diff(heights, 2), third[:, -1]])
    return np.asarray(np.linalg.solve(system, known.T)).T
