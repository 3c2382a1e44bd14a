"""Both steps of reading phenotypes, between which a study opens its genotypes."""

from locusfit.io.formats.phenotypes import as_phenotypes, read_phenotype_matrix
from locusfit.io.formats.positions import Positions


def read_phenotypes(source, positions=None, samples=None):
    known = None if positions is None else Positions.read(positions)
    return as_phenotypes(read_phenotype_matrix(source), known, samples)
