import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier, MLPRegressor

from simstudy_plugins.learners import network
from simstudy_plugins.learners.network import Network


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("is_binary", [False, True])
def test_the_network_takes_scikit_learns_steps(is_binary, monkeypatch):
    steps = 25  # Over many more, differences in rounding grow.
    monkeypatch.setattr(network, "_MOST_STEPS", steps)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = x[:, 0] * x[:, 1] + rng.normal(size=200)
    y = 1.0 * (y > 0) if is_binary else (y - y.mean()) / y.std()

    model = MLPClassifier if is_binary else MLPRegressor
    settings = {"activation": "tanh", "solver": "lbfgs", "alpha": 0.5, "random_state": 7}
    fitted = model(hidden_layer_sizes=(5,), max_iter=steps, **settings).fit(x, y)
    theirs = fitted.predict_proba(x)[:, 1] if is_binary else fitted.predict(x)
    ours = Network(width=5, decay=0.5).fit(x, y, is_binary, 7)(x)
    assert ours == pytest.approx(theirs, abs=1e-8)
