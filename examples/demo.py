"""Classify a real table, then fit the SSAM paper's 20,000-row problem. Run it with `make demo`."""

import time

from sklearn.datasets import load_breast_cancer
from sklearn.metrics import mean_squared_error, roc_auc_score
from sklearn.model_selection import train_test_split

from dmmi import AdditiveClassifier, SSAMRegressor
from dmmi.datasets import make_additive


def fit_and_report(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    print(f"{len(model.terms_)} terms in {time.perf_counter() - start:.1f} s. The strongest:")
    print(model.summary().drop(columns="features").head(8).to_string(float_format="{:.3g}".format))


print("Is a breast tumour malignant? 569 biopsies from Wisconsin, and at most five terms.")
print("On the first run, times include compiling dmmi's loops, which are then kept on disk.")
X, benign = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, benign == 0, random_state=0)
classifier = AdditiveClassifier(max_terms=5)
fit_and_report(classifier, X_train, y_train)
area = roc_auc_score(y_test, classifier.decision_function(X_test))
print(
    f"On new biopsies: accuracy {classifier.score(X_test, y_test):.1%}, area under the ROC curve {area:.3f}\n"
)

data = make_additive("g", n_samples=25_000)
print("Function g of Liu, Chen and Huang (2020): 20,000 rows, so a lasso over 900,000 columns.")
print(f"The true pairs are {data.pairs}, and the noise alone gives an MSE of 0.25.")
X_train, X_test, y_train, y_test = train_test_split(data.X, data.y, train_size=20_000, random_state=0)
lasso = SSAMRegressor(basis="shrunk", alpha=4e-4)
fit_and_report(lasso, X_train, y_train)
print(f"On new rows: MSE {mean_squared_error(y_test, lasso.predict(X_test)):.3f}")
