import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.utils import get_tags

import fastsearch
from fastsearch.cli.arguments import MODELS, parser
from tests.product import catalogue

REGRESSION = "data.csv --target y --ignore kind"
CLASSES = "data.csv --target kind --ignore y"
LASSO = f"fit {REGRESSION} --model lasso --set alpha=0.1"


def write_problem(name):
    """The model's small problem as own.csv: its features, and the flags that fit the model."""
    X, y = catalogue.data(MODELS[name], 60, 3)
    X = pd.DataFrame(X, columns=["a", "b", "c"])
    supervised = get_tags(catalogue.make(MODELS[name])).target_tags.required
    targets = pd.DataFrame(y if supervised else None).add_prefix("y")
    pd.concat([X, targets], axis=1).to_csv("own.csv", index=False)
    return X, "own.csv" + "".join(f" --target {target}" for target in targets)


def small(name):
    """The flags that keep the model's search short."""
    options = catalogue.OPTIONS[MODELS[name]].items()
    return " ".join(f"--set {key}={value!r}".replace(", ", ",") for key, value in options)


@pytest.fixture
def drawn(monkeypatch):
    """The titles of the pictures that the command draws. Rendering each would take a second."""
    titles = []
    monkeypatch.setattr(Figure, "savefig", lambda self, *_, **__: titles.append(self.axes[0].title))
    return titles


def test_models_have_short_names():
    names = "lasso-cv elastic-net linear-regression logistic-cv svc-cv linear-svc sgd-regressor"
    classes = (
        "LassoCV ElasticNet LinearRegression LogisticRegressionCV SVCCV LinearSVC SGDRegressor"
    )
    assert [MODELS[name] for name in names.split()] == classes.split()
    assert sorted(MODELS.values()) == sorted(catalogue.ALL)


@pytest.mark.parametrize("name", MODELS)
def test_fit_show_predict_and_plot(run, name, drawn):
    X, data = write_problem(name)
    fit = run(f"fit {data} --model {name} {small(name)} --out m.npz --plot m.svg")
    assert (fit.code, fit.err) == (0, "")
    model = fastsearch.load("m.npz")
    assert model.certificate_.message in fit.out
    assert [title.get_text() for title in drawn] == [MODELS[name]]
    assert run("show m.npz --json").facts["certificate"]["primal"] == model.certificate_.primal
    assert run("predict m.npz own.csv --out p.csv").code == 0
    assert_allclose(pd.read_csv("p.csv").squeeze(), model.predict(X))


def test_the_fit_is_scikit_learns(run, table):
    weights = np.arange(60) % 3
    pd.read_csv("data.csv").assign(w=weights).to_parquet("data.parquet")
    facts = run(LASSO.replace(".csv", ".parquet") + " --weight w --set tol=1e-12 --json").facts
    judge = linear_model.Lasso(0.1, tol=1e-12).fit(table.X, table.y, sample_weight=weights)
    assert_allclose([*facts["coef"], facts["intercept"]], [*judge.coef_, judge.intercept_], 1e-5)
    assert (facts["feature_names"], facts["rows"]) == (["a", "b"], 60)


def test_prediction_matches_columns_by_name(run, table):
    run(f"{LASSO} --out m.npz")
    frame = pd.read_csv("data.csv", dtype=str)
    frame[["kind", "b", "a"]].to_csv("moved.tsv", sep="\t", index=False)
    frame[["b", "y"]].to_csv("short.csv", index=False)
    assert run("predict m.npz moved.tsv").out == run("predict m.npz data.csv").out != ""
    assert "No column is named 'a'" in run("predict m.npz short.csv").err


def test_npy_with_several_targets(run, table):
    np.save("X.npy", table.X.astype(np.float32))
    np.save("Y.npy", np.column_stack([table.y, -table.y]))
    assert run("fit X.npy --target Y.npy --model ridge --out m.npz").code == 0
    run("predict m.npz X.npy --out p.csv")
    assert_allclose(pd.read_csv("p.csv")["prediction_2"], -table.y, atol=0.4)


def test_probabilities(run, table):
    run(f"fit {CLASSES} --model logistic --out m.npz")
    run("predict m.npz data.csv --probabilities --out p.csv")
    written = pd.read_csv("p.csv")
    assert_array_equal(written["probability_yes"] > 0.5, written["prediction"] == "yes")


def test_a_time_limit_saves_the_model_and_a_warm_start_goes_on(run, table):
    stopped = run(f"{LASSO} --max-time 0 --out m.npz --json")
    assert (stopped.code, stopped.facts["certificate"]["converged"]) == (3, False)
    resumed = run(f"fit {REGRESSION} --warm-start m.npz --out m.npz --json")
    assert (resumed.code, resumed.facts["parameters"]) == (0, stopped.facts["parameters"])
    # With no time at all, only the saved point can be converged.
    assert run(f"fit {REGRESSION} --warm-start m.npz --max-time 0").code == 0


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.usefixtures("drawn")
def test_every_model_survives_having_no_time(run, name):
    _, data = write_problem(name)
    data += f" {small(name)}"
    stopped = run(f"fit {data} --model {name} --max-time 0 --out m.npz --plot m.svg --json")
    assert stopped.code == (0 if stopped.facts["certificate"]["converged"] else 3), stopped.err
    assert run("predict m.npz own.csv").out.count("\n") == 61
    resumed = run(f"fit {data} --warm-start m.npz")
    assert resumed.code == 0


def test_a_warm_start_goes_on_with_the_same_columns(run, table):
    pd.read_csv("data.csv").assign(w=np.arange(60) ** 2).to_csv("data.csv", index=False)
    first = run(f"{LASSO} --weight w --out m.npz --json").facts
    again = run("fit data.csv --warm-start m.npz --json").facts
    assert again["certificate"]["primal"] == pytest.approx(first["certificate"]["primal"])
    for column in "aw":
        assert "the model uses" in run(f"fit data.csv --warm-start m.npz --ignore {column}").err


def test_an_offset_is_no_feature_and_predict_reads_it_again(run):
    Path("t.csv").write_text("g,log_years,claims\na,0,1\na,1,5\nb,0,4\nb,2,9\n")
    fit = (
        "fit t.csv --model glm --set family=poisson --target claims --offset log_years --out m.npz"
    )
    assert run(fit).code == 0
    rates = np.repeat([6 / (1 + np.e), 13 / (1 + np.e**2)], 2)
    means = np.loadtxt(run("predict m.npz t.csv").out.split()[1:])
    assert_allclose(means, rates * np.exp([0, 1, 0, 2]), 1e-6)
    Path("new.csv").write_text("g\na\n")
    assert "No column is named 'log_years'" in run("predict m.npz new.csv").err


def test_cox_takes_a_time_an_event_and_strata(run):
    X, y = catalogue.data("CoxRegression")
    X = X[:, :1]
    strata = np.repeat(["north", "south"], 30)
    columns = {"x": X[:, 0], "time": y[:, 0], "died": y[:, 1] > 0, "site": strata}
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    run("fit t.csv --model cox --target time --target died --strata site --out m.npz")
    assert run("predict m.npz t.csv --times 0.5,2 --out p.csv").code == 0
    model = fastsearch.CoxRegression().fit(X, y, strata=strata)
    expected = model.predict_survival(X, [0.5, 2], strata)
    assert_allclose(pd.read_csv("p.csv")[["survival_0.5", "survival_2"]], expected, 1e-6)


@pytest.mark.parametrize("model", ["ridge-cv", "lasso-cv"])
def test_a_best_value_at_the_grids_end_is_noted(run, table, model):
    fit = run(f"fit {REGRESSION} --model {model} --set alphas=0.5,1,2")
    assert "The best alpha is the smallest that was tried" in fit.out


def test_a_set_number_of_epochs_is_short_only_if_the_time_runs_out(run, table):
    epochs = f"fit {REGRESSION} --model sgd-regressor --set tol=none --set max_iter=1"
    assert (run(epochs).code, run(f"{epochs} --max-time 0").code) == (0, 3)


def test_sigterm_saves_the_best_model(table, tmp_path):
    endless = "--model sgd-regressor --set tol=none --set max_iter=1000000000 --set verbose=1"
    command = [sys.executable, "-m", "fastsearch", "fit", tmp_path / "data.csv", *endless.split()]
    command += ["--target", "y", "--ignore", "kind", "--json", "--out", tmp_path / "m.npz"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            seen = b""
            while not re.search(rb"\depoch/s", seen) and process.poll() is None:  # A rate shows.
                seen += process.stderr.read1()
            process.send_signal(signal.SIGTERM)
            out, _ = process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode == (0 if json.loads(out)["certificate"]["converged"] else 3)
    assert_allclose(fastsearch.load(tmp_path / "m.npz").coef_, [2, -1], atol=0.1)


def test_progress_shows_only_on_a_terminal(run, table, monkeypatch):
    assert run(LASSO).err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Lasso" in run(LASSO).err


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 1e-3),
        ("-1", -1),
        ("inf", np.inf),
        ("false", False),
        ("None", None),
        ("rbf", "rbf"),
        ("1se", "1se"),
        ("newton-cg", "newton-cg"),
        ("0.1,1", [0.1, 1]),
        ("[0, inf]", [0, np.inf]),
        ("{yes: 2, 0: 1}", {"yes": 2, 0: 1}),
        ("InverseTime(1, eta1=10)", fastsearch.InverseTime(1, 10)),
    ],
)
def test_values(text, value):
    assert parser().parse_args(["fit", "data", "--set", f"x={text}"]).set == [("x", value)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"fit {REGRESSION}", "--model"),
        (f"fit {REGRESSION} --model forest", "lasso-cv"),
        (f"{LASSO} --set alpha=-1", "alpha must be"),
        (f"{LASSO} --set alhpa=1", "'alhpa'"),
        (f"{LASSO} --set alpha", "NAME=VALUE"),
        (f"{LASSO} --set alpha=open('x')", "cannot read the value"),
        (f"{LASSO} --max-time -1", "max_time must be"),
        (f"{LASSO} --out data.csv", "Will not write"),
        (f"{LASSO} --out new.svg --plot ./new.svg", "Will not write"),
        (f"{LASSO} --encoding hex", "not an encoding"),
        (f"{LASSO} --strata a", "takes no --strata"),
        (f"{LASSO} --summary", "no standard errors"),
        (f"fit {CLASSES} --model logistic --summary", "--set C=inf"),
        (f"{LASSO} --clusters a", "need --summary"),
        (f"{LASSO} --categorical kind", "not a feature"),
        (f"{LASSO} --categorical a --warm-start m.npz", "has as numbers"),
        (f"{LASSO} --sep ;;", "one character"),
        (f"{LASSO} --out absent/m.npz", "Cannot write"),
        (f"{LASSO} --out .", "folder"),
        (f"{LASSO} --plot m.doc", ".png"),
        (f"{LASSO} --warm-start data.csv", "Cannot load"),
        (f"fit {REGRESSION} --model ridge --warm-start m.npz", "is a Lasso"),
        ("fit data.csv --target kind --model lasso", "'kind', row 1"),
        ("fit absent.csv --target y --model lasso", "does not exist"),
        ("predict m.npz data.csv --out m.npz", "Will not write"),
        ("predict m.npz data.csv --probabilities", "no probabilities"),
        ("show absent.npz", "absent.npz"),
    ],
)
def test_bad_input_exits_with_2_and_changes_no_file(run, table, line, message):
    run(f"{LASSO} --out m.npz")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    result = run(line)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_svmlight_test_file_without_the_first_and_last_columns(run):
    Path("train").write_text("1 0:1\n2 1:1\n3 2:1\n")
    Path("test").write_text("0 1:1\n")
    run("fit train --model linear-regression --set fit_intercept=false --out m.npz")
    assert float(run("predict m.npz test").out.split()[1]) == pytest.approx(2)


@pytest.mark.parametrize(
    ("name", "shape"),
    {
        "heart_scale": (270, 13),
        "svmguide1": (3089, 4),
        "svmguide1.t": (4000, 4),
        "svmguide1_crlf": (3089, 4),
        "svmguide2": (391, 20),
        "dermatology_zero_based": (110, 33),
        "ultra_toy_qid": (36, 136),
        "mpg_regression": (362, 7),
        "wine_no_final_newline": (178, 13),
    }.items(),
)
def test_public_svmlight_files(run, shared_data, name, shape):
    result = run("fit --model ridge --json", shared_data / "svmlight" / name)
    assert (result.code, result.facts["rows"], result.facts["n_features"]) == (0, *shape)


def test_a_look_alike_format_is_refused(run, shared_data):
    result = run("fit --model svc", shared_data / "svmlight/criteo_libffm_invalid")
    assert (result.code, "not an svmlight file" in result.err) == (2, True)


def test_the_published_accuracy_on_svmguide1(run, shared_data):
    train, test = shared_data / "svmlight/svmguide1", shared_data / "svmlight/svmguide1.t"
    run("fit --model svc --set gamma=0.25 --out m.npz", train)
    predictions = run("predict m.npz", test).out.split()[1:]
    labels = [line.split()[0] for line in test.read_text().splitlines()]
    assert np.equal(predictions, labels).sum() == pytest.approx(2677, abs=3)
