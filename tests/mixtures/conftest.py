import pytest

import bayes_dens as bd


@pytest.fixture(scope="session")
def faithful():
    return bd.datasets.old_faithful()


@pytest.fixture(scope="session")
def fit(faithful):
    return bd.GaussianMixture(2).fit(faithful, random_seed=1)
