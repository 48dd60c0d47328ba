"""Lays one set of labels over another, to compare articulation alone."""

import numpy as np
from scipy.spatial import KDTree

_SHORTLIST = 24


def similarity(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scale (...), rotation (..., 3, 3) and shift (..., 3) that best lay `source` on `target`.

    Both are (..., M, 3).
    """
    source_mean, target_mean = source.mean(-2), target.mean(-2)
    source, target = source - source_mean[..., None, :], target - target_mean[..., None, :]
    left, stretch, right = np.linalg.svd(target.swapaxes(-1, -2) @ source)
    unmirror = np.sign(np.linalg.det(left @ right))
    left[..., 2] *= unmirror[..., None]
    stretch[..., 2] *= unmirror
    rotation, scale = left @ right, stretch.sum(-1) / (source**2).sum((-1, -2))
    moved_mean = scale[..., None] * np.einsum("...ij,...j->...i", rotation, source_mean)
    return scale, rotation, target_mean - moved_mean


def laid_on(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    scale, rotation, shift = similarity(source, target)
    return scale[..., None, None] * source @ rotation.swapaxes(-1, -2) + shift[..., None, :]


def nearest(candidates: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each target (N, M, 3), the most alike of `candidates`, and its mean distance in mm."""
    reference = laid_on(candidates, candidates[0]).mean(0)
    tree = KDTree(laid_on(candidates, reference).reshape(len(candidates), -1))
    _, shortlist = tree.query(laid_on(targets, reference).reshape(len(targets), -1), _SHORTLIST)
    apart = laid_on(candidates[shortlist], targets[:, None]) - targets[:, None]
    distances = np.linalg.norm(apart, axis=-1).mean(-1)
    return shortlist[np.arange(len(targets)), distances.argmin(1)], distances.min(1)
