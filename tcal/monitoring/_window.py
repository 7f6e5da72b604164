"""Running sums and maxima that forget, so that neither an outlier nor an old scale lasts."""

from itertools import pairwise

import numpy as np

from tcal.core import Array, Indices


def running(operation: np.ufunc, start: Array, values: Array) -> Array:
    """`start`, and the result after each row, which runs along the last axis.

    Rows join one at a time, so rounding does not depend on where a batch began.
    """
    joined = np.concatenate([start[..., None], values], axis=-1)
    return operation.accumulate(joined, axis=-1, out=joined)


def windowed(
    operation: np.ufunc, held: Array, values: Array, turns: Indices
) -> tuple[Array, Array]:
    """As `running`, over the last two eras; and what is then held.

    `held` has the results of the older era and of the current one. `turns` are the rows with which
    a new era begins.
    """
    older, current = held
    results = np.empty((len(values), values.shape[1] + 1))
    results[:, 0] = operation(older, current)
    for era, (start, stop) in enumerate(pairwise([0, *turns.tolist(), values.shape[1]])):
        if era:
            older, current = current, np.zeros(len(values))
        own = running(operation, current, values[:, start:stop])
        operation(own[:, 1:], older[:, None], out=results[:, start + 1 : stop + 1])
        current = own[:, -1]
    return results, np.stack([older, current])
