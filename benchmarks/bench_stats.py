"""PERMANOVA, per-taxon tests and distances beside vegan, scikit-bio, R and SciPy."""

from collections.abc import Iterator, Mapping
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_limits

from benchmarks.harness import (
    Timer,
    make_r_timer,
    make_sparse_counts,
    make_timer,
    print_table,
    time_interleaved,
)
from normbench.data.table import Floats
from normbench.stats.design import make_design
from normbench.stats.distances import centre_distances, compute_distances
from normbench.stats.permanova import run_permanova
from normbench.stats.taxon_test import find_test

PERMUTATIONS = 999
CASES = "case <- seq_len(ncol(x)) %% 2 == 0"

Row = tuple[str, str, float, float | None, float | None, int | str]


def make_scikit_bio_timer(distances: Floats, groups: list[str]) -> Timer | None:
    if find_spec("skbio") is None:
        return None
    from skbio.stats import distance

    matrix = distance.DistanceMatrix(distances)
    return make_timer(partial(distance.permanova, matrix, groups, permutations=PERMUTATIONS))


def compare_timings(
    job: str, timer: Timer, peers: Mapping[str, tuple[Timer | None, int]]
) -> Iterator[Row]:
    """`peers` gives each one's timer and the speed-up that we aim for, or 0."""
    present = {name: timer for name, (timer, _) in peers.items() if timer}
    seconds = time_interleaved({"normbench": timer} | present)
    for name, (_, target) in peers.items():
        peer_seconds = seconds.get(name)
        ratio = None if peer_seconds is None else peer_seconds / seconds["normbench"]
        yield job, name, seconds["normbench"], peer_seconds, ratio, target or ""


def generate_rows(scale: float) -> Iterator[Row]:
    def make_table(taxa: int, samples: int, density: float) -> Floats:
        return make_sparse_counts(int(taxa * scale), int(samples * scale), density)

    distances = compute_distances(make_table(6800, 500, 0.03), "bray")
    groups = ["ab"[sample % 2] for sample in range(len(distances))]
    adonis = f"adonis2(d ~ case, permutations = {PERMUTATIONS})"
    yield from compare_timings(
        f"PERMANOVA, {len(distances)} samples, {PERMUTATIONS} permutations",
        make_timer(
            lambda: run_permanova(
                centre_distances(distances.copy()), groups, PERMUTATIONS, np.random.default_rng(1)
            )
        ),
        {
            "vegan": (make_r_timer("vegan", adonis, f"{CASES}; d <- as.dist(x)", x=distances), 10),
            "scikit-bio": (make_scikit_bio_timer(distances, groups), 2),
        },
    )

    values = make_table(16000, 340, 0.03)
    loop = "for (i in seq_len(nrow(x))) t.test(x[i, case], x[i, !case])"
    yield from compare_timings(
        "Welch's test, {} taxa x {} samples".format(*values.shape),
        make_timer(
            partial(find_test("welch").run, values, make_design(np.arange(values.shape[1]) % 2))
        ),
        {"R's t.test loop": (make_r_timer("stats", loop, CASES, x=values), 10)},
    )

    for metric, scipy_name, values in [
        ("euclidean", "euclidean", make_table(6800, 500, 0.03)),
        ("bray", "braycurtis", make_table(883, 3866, 0.1)),
    ]:
        by_sample = np.ascontiguousarray(values.T)
        yield from compare_timings(
            "{} distances, {} taxa x {} samples".format(metric, *values.shape),
            make_timer(partial(compute_distances, values, metric)),
            {"SciPy's pdist": (make_timer(partial(pdist, by_sample, scipy_name)), 0)},
        )


def main(scale: float = 1.0) -> None:
    header = ("job", "peer", "normbench (s)", "peer (s)", "times as fast", "target")
    with threadpool_limits(1):
        print_table("Statistics, with normbench on one thread", header, generate_rows(scale))


if __name__ == "__main__":
    main()
