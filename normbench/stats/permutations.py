"""What permutation tests on a centred distance matrix share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from normbench.data.table import Floats, Indices
from normbench.parallel import get_thread_count, map_in_threads, split_range
from normbench.progress import track_step
from normbench.stats.linear import Variable, encode_groups

_BATCH_SIZE = 128
_BATCHES_PER_THREAD = 4  # drawn ahead, which bounds the memory for any number of permutations
_TRIANGLE_ROWS = 128


def sum_over_permutations(
    function: Callable[[Indices], float],
    samples: int,
    count: int,
    rng: np.random.Generator,
    strata: Variable | None,
    title: str,
) -> float:
    """Sum `function` over batches of permutations within strata, which are given as rows.

    `function` must return counts, whose sum does not depend on its order.
    """
    codes = np.zeros(samples, dtype=np.intp) if strata is None else encode_groups(strata)
    offsets = np.argsort(np.argsort(codes, kind="stable"))

    def draw_batch(batch: slice) -> NDArray[Any]:
        """Draw orders or, with strata, the keys that a thread sorts."""
        size = (batch.stop - batch.start, samples)
        if strata is not None:
            return rng.random(size)
        orders = np.broadcast_to(offsets, size).copy()
        return rng.permuted(orders, axis=1, out=orders)

    def evaluate_batch(draws: NDArray[Any]) -> float:
        orders = draws if strata is None else np.argsort(2 * codes + draws, axis=1)[:, offsets]
        result = function(orders)
        add_progress(len(orders))
        return result

    total, batches = 0.0, split_range(count, _BATCH_SIZE)
    with track_step(title, count) as add_progress:
        for group in split_range(len(batches), _BATCHES_PER_THREAD * get_thread_count()):
            total += sum(map_in_threads(evaluate_batch, map(draw_batch, batches[group])))
    return total


def compute_quadratic_forms(symmetric: Floats, rows: Floats) -> Floats:
    """``x' A x`` for each row x. One triangle of A is enough, which halves the work."""
    forms = np.zeros(len(rows))
    for block in split_range(len(symmetric), max(_TRIANGLE_ROWS, len(symmetric) // 32)):
        products = rows[:, block] @ symmetric[block, block]
        products += 2 * (rows[:, : block.start] @ symmetric[block, : block.start].T)
        forms += np.einsum("ij,ij->i", rows[:, block], products)
    return forms
