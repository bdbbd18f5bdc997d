"""Wilson's 95% interval for a proportion."""

import math
import statistics

Z = statistics.NormalDist().inv_cdf(0.975)


def wilson_interval(share: float, labels: float) -> tuple[float, float]:
    """It leans away from 0 and 1, where the share ± 1.96 standard errors misses too often."""
    centre = share + Z**2 / (2 * labels)
    margin = Z * math.sqrt(share * (1 - share) / labels + (Z / labels) ** 2 / 4)
    low, high = (float((centre + sign * margin) / (1 + Z**2 / labels)) for sign in (-1, 1))
    return max(0.0, min(low, share)), min(1.0, max(high, share))
