"""Finds the stretches of a line that are empty in every period: weekends, nights, the minutes 60 to 99 of 1259.

No single such gap is empty beyond chance in a small table, but all together are. `gridding` makes each a segment.
"""

from dataclasses import dataclass

import numpy as np

from pgm_dask.columns.axis import SECONDS_PER_DAY
from pgm_dask.core.arrays import Bools, Floats

TIME_PERIODS = (SECONDS_PER_DAY, 7 * SECONDS_PER_DAY)
NUMBER_PERIODS = (100,)  # of a time or a date that is written as a number: 1259, 202412, 20241231
_CHANCE = 1e-6  # of so wide a gap among even values; a table may have thousands of columns
_NARROWEST = 0.1  # of the period: a Sunday is wider, and less is not worth the segments
_MOST_PERIODS = 2048  # each adds two segments, and a question's cost grows with them


@dataclass(frozen=True)
class RecurringGap:
    start: float
    width: float
    period: float

    def holds(self, positions: Floats) -> Bools:
        return np.asarray((positions - self.start) % self.period < self.width)

    def edges(self, low: float, high: float) -> Floats:
        """Both ends of each of its occurrences, between two positions."""
        first, last = (np.floor((end - self.start) / self.period) for end in (low, high))
        starts = self.start + self.period * np.arange(first, last + 1)
        return np.append(starts, starts + self.width).clip(low, high)


def recurring_gaps(values: Floats, step: float, periods: tuple[int, ...]) -> tuple[RecurringGap, ...]:
    """For each period, the widest gap that chance does not explain. `values` are distinct, sorted and `step` apart."""
    gaps = []
    for period in periods:
        # With fewer than two values a period, the segments between the gaps would be too thin to weigh.
        if period < 2 * step or not 3 <= (values[-1] - values[0]) / period <= min(_MOST_PERIODS, len(values) / 2):
            continue
        phases = np.sort(values % period)
        widths = np.diff(phases, append=phases[0] + period) - step
        gap = RecurringGap(float(phases[widths.argmax()] + step / 2), float(widths.max()), period)
        # The two fullest periods are no evidence: a skewed column may have most values there.
        witnesses = np.sort(np.unique((values - gap.start) // period, return_counts=True)[1])[:-2].sum()
        if gap.width >= _NARROWEST * period and len(values) * (1 - gap.width / period) ** witnesses < _CHANCE:
            gaps.append(gap)
    return tuple(gaps)
