import numpy as np
import pytest
from sklearn.cluster import KMeans

import locusfit as lf
from locusfit.regulation.lineage.modules import _lloyd


def test_the_same_centres_give_the_modules_of_scikit_learn():
    profiles = np.random.default_rng(0).normal(size=(400, 8))
    theirs = KMeans(7, init=profiles[:7], n_init=1, tol=0).fit(profiles)
    squares, labels = _lloyd(profiles, profiles[:7])
    assert np.array_equal(labels, theirs.labels_) and squares == pytest.approx(theirs.inertia_)


@pytest.mark.parametrize("wrong", [{"tree": 3}, {"regulators": None}, {"modules": 2.5}])
def test_the_wrong_kind_of_argument_is_named(wrong):
    arguments = {"expression": "e.tsv", "tree": "t.tsv", "regulators": ["a"]}
    with pytest.raises(lf.InputError, match=f"^{next(iter(wrong))} must be"):
        lf.explain_by_lineage(**arguments | wrong)
