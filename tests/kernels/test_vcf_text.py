"""The tokeniser against plain Python, on seeded random cells."""

import re

import numpy as np

from locusfit.kernels import vcf_text

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def random_cells(alphabet, seed):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list(alphabet), rng.integers(1, 6))) for _ in range(3000)]


def line_of(cell, *plan):
    """The cell twice: the first may take the quick path, and the second ends the buffer."""
    text = np.frombuffer(f"{cell}\t{cell}".encode(), np.uint8)
    return text, np.array([[0, len(text), *plan]])


def test_calls():
    for cell in random_cells("00112./|/|:x", 0):
        counts, ploidy = np.zeros((2, 1, 2), np.int8)
        fault, _, _ = vcf_text.count_alleles(*line_of(cell, 0, 1, 2), counts, ploidy)
        field = re.sub("^[/|]", "", cell.split(":")[0])
        alleles = re.split("[/|]", field) if field else []
        valid = all(a == "." or (a.isdigit() and int(a) <= 2) for a in alleles)
        assert (fault == vcf_text.FINE) == valid, cell
        if valid:
            expected = -1 if "." in alleles or not alleles else list(map(int, alleles)).count(1)
            assert (counts == expected).all() and (ploidy == len(alleles)).all(), cell


def test_numbers():
    for cell in [
        *random_cells("001259..e-+", 1),
        "1.234",
        "0.0x5",
        "0.1234",
        "2.000",
        "0." + "3" * 400,
        "9" * 400,
        "1e-999",
    ]:
        numbers = np.zeros((1, 2), np.float32)
        fault, _, _ = vcf_text.parse_numbers(*line_of(f"0/1:{cell}", 1, 1, 1), numbers)
        if NUMBER.fullmatch(cell) and abs(float(cell)) <= 1e38:
            assert fault == vcf_text.FINE, cell
            assert (numbers == np.float32(cell)).all(), cell
        else:
            assert fault != vcf_text.FINE or (cell.lstrip("+-") == "." and np.isnan(numbers).all())
