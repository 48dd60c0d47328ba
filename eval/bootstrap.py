"""Confidence intervals for frames of a video, where neighbours are nearly the same."""

import numpy as np
from scipy import special

BLOCKS = 30
_RESAMPLES = 4000


def interval(values: np.ndarray) -> tuple[float, float] | None:
    """A 95% interval of the mean of `values`: (frames,) in order, or (seeds, frames).

    Whole blocks of consecutive frames are resampled. With several seeds, the uncertainty of the
    mean over seeds is added. None for a single frame.
    """
    values = np.atleast_2d(values)
    seeds, frames = values.shape
    if frames < 2:
        return None
    blocks = np.array_split(values.mean(0), min(frames, BLOCKS))
    sums, sizes = np.array([b.sum() for b in blocks]), np.array([len(b) for b in blocks])
    count, rng = len(blocks), np.random.default_rng(0)
    chosen = rng.integers(count, size=(_RESAMPLES, count))
    deviations = sums[chosen].sum(1) / sizes[chosen].sum(1) - values.mean()
    # A bootstrap of few blocks is too narrow, by the ratio of Student's interval to the normal one.
    deviations *= np.sqrt(count / (count - 1)) * special.stdtrit(count - 1, 0.975) / 1.96
    if seeds > 1:
        seed_error = values.mean(1).std(ddof=1) / np.sqrt(seeds)
        # Even quantiles, not draws: with few seeds the tails are too heavy to sample well.
        quantiles = (np.arange(_RESAMPLES) + 0.5) / _RESAMPLES
        deviations += seed_error * special.stdtrit(seeds - 1, quantiles)
    low, high = values.mean() + np.percentile(deviations, (2.5, 97.5))
    return float(low), float(high)
