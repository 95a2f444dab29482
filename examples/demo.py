"""Fit a real table, then the additive paper's 20,000-row problem. Run it with `make demo`."""

import time

from sklearn.datasets import load_diabetes
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import train_test_split

from dmmi import SSAMRegressor
from dmmi.datasets import make_additive


def fit_and_report(model, X_train, X_test, y_train, y_test):
    start = time.perf_counter()
    model.fit(X_train, y_train)
    seconds = time.perf_counter() - start
    print(f"{len(model.terms_)} terms, strongest first:")
    print(model.summary()[["importance"]].head(8).to_string(float_format="{:.3g}".format))
    error = mean_squared_error(y_test, model.predict(X_test))
    print(f"Test MSE {error:.4g} (R² {model.score(X_test, y_test):.2f}), fitted in {seconds:.1f} s\n")


print("Diabetes progression (Efron, Hastie, Johnstone and Tibshirani, 2004): 442 patients, default model.")
print("On the first run, times include compiling dmmi's loops, which are then kept on disk.")
X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
fit_and_report(SSAMRegressor(), *train_test_split(X, y, random_state=0))

data = make_additive("g", n_samples=25_000)
print("Function g of Liu, Chen and Huang (2020): 20,000 rows, so a lasso over 900,000 columns.")
print(f"The true pairs are {data.pairs}, and the noise alone gives an MSE of 0.25.")
split = train_test_split(data.X, data.y, train_size=20_000, random_state=0)
fit_and_report(SSAMRegressor(basis="shrunk", alpha=4e-4), *split)
