"""The bulk conversion of text to numbers, against Python's `float`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from normbench.data.values import is_sparse
from normbench.errors import InputError
from normbench.io import load_table, numbers
from normbench.io.formats import text

SPELLINGS = {
    "short integers": lambda rng: str(rng.integers(10 ** rng.integers(1, 9))),
    "long integers": lambda rng: str(rng.integers(10 ** rng.integers(1, 19))),
    "floats": lambda rng: repr(float(rng.lognormal(0, 30))),
    "unusual": lambda rng: rng.choice(["007", " 5", "6 ", "+3", "1E3", ".5", "5.", "\xa04", "0e0"]),
}


def write_cells(path, cells, separator="\t", line_end="\n"):
    header = ["taxon", *(f"S{index}" for index in range(len(cells[0])))]
    rows = ([f"OTU{index}", *row] for index, row in enumerate(cells))
    path.write_bytes(line_end.join(map(separator.join, [header, *rows])).encode())
    return path


@pytest.fixture(params=[0, 10**9], ids=["arrow", "python"])
def small_blocks(request, monkeypatch):
    monkeypatch.setattr(numbers, "ARROW_FROM_CELLS", request.param)
    monkeypatch.setattr(numbers, "_BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(text, "_BLOCK_BYTES", 100)


@pytest.mark.parametrize("spelling", SPELLINGS)
@given(
    seed=st.integers(0, 999),
    zero=st.sampled_from(["0", "0.0", "0.000000e+00"]),
    density=st.sampled_from([0.02, 0.4, 1]),
    separator=st.sampled_from("\t,;"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_values_equal_pythons_float(
    small_blocks, tmp_path, spelling, seed, zero, density, separator, line_end
):
    rng = np.random.default_rng(seed)
    is_present = rng.random(rng.integers(1, 20, 2)) < density
    cells = [[SPELLINGS[spelling](rng) if flag else zero for flag in row] for row in is_present]
    path = write_cells(tmp_path / "table.txt", cells, separator, line_end)
    expected = np.array([[*map(float, row)] for row in cells])
    assert np.array_equal(load_table(path, decimal="point").values, expected)
    transposed = load_table(path, decimal="point", samples_in_rows=True)
    assert np.array_equal(transposed.values, expected.T)


@pytest.mark.parametrize("filler", ["0", "12", "0.5"])
@pytest.mark.parametrize("cell", ["", " ", "nan", "-inf", "1e999", "0x1", "1_0", "1:", "/", "é"])
def test_the_first_invalid_cell_is_named(small_blocks, tmp_path, filler, cell):
    cells = [[filler] * 9 for _ in range(40)]
    cells[25][4] = cells[25][6] = cells[26][0] = cell
    with pytest.raises(InputError, match="line 27: the cell of 'OTU25' in column 'S4'"):
        load_table(write_cells(tmp_path / "table.tsv", cells, line_end="\r\n"))


@pytest.mark.parametrize("samples_in_rows", [False, True])
@pytest.mark.parametrize("density", [0.1, 0.4])
def test_a_huge_table_is_sparse_if_mostly_zeros(
    small_blocks, tmp_path, monkeypatch, density, samples_in_rows
):
    monkeypatch.setattr(numbers, "_SPARSE_FROM_CELLS", 0)
    monkeypatch.setattr("normbench.data.values.MIN_SPARSE_CELLS", 0)
    rng = np.random.default_rng(0)
    expected = rng.integers(1, 99, (40, 30)) / 2 * (rng.random((40, 30)) < density)
    expected[[0, 7, -1]] = 0
    cells = [[f"{value:g}" for value in row] for row in expected]
    cells[7][3] = "0.0"
    table = load_table(write_cells(tmp_path / "table.tsv", cells), samples_in_rows=samples_in_rows)
    assert is_sparse(table.matrix) == (density < 0.25)
    assert np.array_equal(table.values, expected.T if samples_in_rows else expected)
    assert table.richness.sum() == np.count_nonzero(expected)
