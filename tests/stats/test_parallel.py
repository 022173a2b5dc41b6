import os
import subprocess
import sys

import numpy as np
import pytest

from normbench.errors import InputError
from normbench.parallel import multiply_matrices, use_threads

BLAS_SCRIPT = """
import os
from threadpoolctl import threadpool_info, threadpool_limits
from normbench.parallel import use_threads

def print_counts():
    print({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"})

threadpool_limits(2)
with use_threads(1):
    with use_threads(2):
        import scipy.linalg
    print_counts()
print_counts()
print(os.environ["OPENBLAS_NUM_THREADS"])
"""


def test_blas_limit_covers_late_imports_and_is_restored():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    output = subprocess.check_output([sys.executable, "-c", BLAS_SCRIPT], env=environment)
    assert output.split() == [b"{1}", b"{2}", b"2"]


def test_product_is_identical_for_every_thread_count():
    rng = np.random.default_rng(1)
    left, right = rng.normal(size=(700, 300)), rng.normal(size=(300, 200))
    with use_threads(1):
        expected = multiply_matrices(left, right)
    with use_threads(3):
        assert np.array_equal(multiply_matrices(left, right), expected)
    np.testing.assert_allclose(expected, left @ right, atol=1e-12)


def test_invalid_thread_count_is_refused():
    with pytest.raises(InputError, match="n_jobs"), use_threads(0):
        pass
