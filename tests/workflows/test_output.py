import os
import subprocess
import sys


def test_redirected_output_survives_a_legacy_encoding(tmp_path):
    path = tmp_path / "counts.tsv"
    path.write_text("taxon\t样本1\tb\nΔ-proteo\t1\t2\nt2\t3\t5\n", "utf-8")
    result = subprocess.run(
        [sys.executable, "-m", "normbench", "inspect", path],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert rb"'\u0394-proteo'" in result.stdout
