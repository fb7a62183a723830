"""A report as text, as plain values, as a frame and as a page."""

import base64
import json
import pickle
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from gpueval import Evaluator, evaluate
from tests.metrics.examples import data

Y, SCORE, _, _, BY = data("binary", n=200)
OTHER = data("binary", n=200, seed=1)[1]
CLASSES, MODELS, GROUPS = ["_no", "<i>yes</i>"], ["<b>x</b>", "_hidden $a_b$"], ['"><script>', "$\\bad{$ &amp;"]


@pytest.fixture(scope="module")
def report():
    models, by = dict(zip(MODELS, (OTHER, SCORE), strict=True)), np.array(GROUPS)[BY // 7]
    options = {"pos_label": CLASSES[1], "confidence": 0.95, "n_resamples": 99, "random_state": 0}
    return evaluate(np.array(CLASSES)[Y], models, task="binary", by=by, **options)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.words, self.charts = set(), [], {}
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            picture = base64.b64decode(
                dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,"), validate=True
            )
            self.charts[dict(attributes)["alt"]] = [
                x.text for x in ElementTree.fromstring(picture).findall(".//{*}text")
            ]

    def handle_data(self, words):
        self.words.append(words)


def test_the_text_lines_up():
    report = evaluate(
        [0, 0, 0, 1], {"old": [0, 1, 1, 1], "新\n": [0, 0, 1, 1]}, task="binary", metrics=["accuracy", "f1"]
    )
    assert str(report).splitlines()[:11] == [
        "Binary task, 4 rows, positive class 1 (25%)",
        "",
        "Metrics",
        "  metric       old    新\\n  新\\n - old",
        "  accuracy  0.5000  0.7500     +0.2500",
        "  f1        0.5000  0.6667     +0.1667",
        "",
        "Confusion matrix: old",
        "  true \\ predicted  0  1",
        "  0                 1  2",
        "  1                 0  1",
    ]


def test_the_verdict_knows_which_way_is_better(report):
    paired = str(report).split(f"{MODELS[1]} minus {MODELS[0]}")[1].split("\n\n")[0]
    verdicts = {line.split()[0]: line.split()[-1] for line in paired.splitlines()[2:13]}
    assert report.differences[MODELS[1]]["log_loss"] < 0
    assert verdicts["log_loss"] == verdicts["roc_auc"] == "better"
    assert "worse" in str(evaluate(Y, {"a": SCORE, "b": OTHER}, task="binary", metrics=["roc_auc"], confidence=0.9))
    assert "unclear" in str(evaluate(Y, {"a": SCORE, "b": SCORE}, task="binary", metrics=["roc_auc"], confidence=0.9))
    assert max(map(len, str(report).splitlines())) <= 100


def test_the_dict_the_frame_and_a_pickle_hold_the_same_numbers(report):
    plain, frame, group = json.loads(json.dumps(report.to_dict())), report.to_pandas(), report.groups[GROUPS[0]]
    assert plain["metrics"] == dict(report) == dict(pickle.loads(pickle.dumps(report)))
    assert plain["groups"][GROUPS[0]]["intervals"]["f1"][MODELS[0]] == group.intervals["f1"][MODELS[0]]._asdict()
    assert plain["gains"][MODELS[1]]["lift"] == report.gains[MODELS[1]]["lift"].tolist()
    assert frame.overall.tolist() == [True] * 22 + [False] * 44
    (row,) = frame[(frame.model == MODELS[1]) & (frame.group == GROUPS[0]) & (frame.metric == "ks")].itertuples()
    test = group.comparisons[MODELS[1]]["ks"]
    assert (row.size, row.value, row.low, row.high) == pytest.approx((100, *group.intervals["ks"][MODELS[1]][:3]))
    assert (row.difference, row.difference_low, row.difference_high, row.p_value) == pytest.approx(
        (*test[:3], test.p_value)
    )


def test_each_number_of_an_array_has_a_name():
    report = evaluate(list("abcc"), list("abcb"), task="multiclass", metrics=["recall_per_class", "confusion_matrix"])
    values = report.to_pandas().set_index("metric").value
    assert (values["recall_per_class[c]"], values["confusion_matrix[c, b]"], values["confusion_matrix[b, c]"]) == (
        0.5,
        1,
        0,
    )
    assert "recall_per_class[c]  0.5000" in str(report)


def test_the_page_stands_alone_and_names_stay_text(report, tmp_path):
    report.save(tmp_path / "report.html", title="</title><u>")
    page = Page(text := (tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not page.tags & {"b", "i", "u", "script", "link", "a"}
    assert "http" not in text.replace(";base64,", " ").split("<img")[0]
    assert {*CLASSES, *MODELS, *GROUPS, "</title><u>", f"Gains table: {MODELS[0]}"} <= set(page.words)
    assert len(page.charts) == 9
    assert f"{MODELS[1]} (AUC {report['roc_auc'][MODELS[1]]:.3f})" in page.charts["ROC curve"]
    assert {*GROUPS, *MODELS} <= set(page.charts["By group"])
    assert set(CLASSES) <= set(page.charts[f"Confusion matrix: {MODELS[1]}"])


@pytest.mark.parametrize(
    ("task", "charts"),
    [
        ("multiclass", ["Calibration of the top class", "ROC, one against the rest", "Confusion matrix"]),
        ("multilabel", ["ROC, one against the rest"]),
        ("regression", ["Absolute errors", "Residuals"]),
    ],
)
def test_a_notebook_shows_each_tasks_charts(task, charts):
    assert list(Page(evaluate(*data(task)[:2], task=task)._repr_html_()).charts) == charts


@pytest.mark.filterwarnings("ignore::gpueval.UndefinedMetricWarning")
@pytest.mark.parametrize(("task", "y_true", "y_pred"), [("binary", [0], [0.0]), ("regression", [2, 2], [2, 2])])
def test_the_least_data_still_gives_a_page(task, y_true, y_pred):
    assert Page(evaluate(y_true, y_pred, task=task)._repr_html_()).charts


def test_saving_needs_matplotlib_and_an_html_name(report, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"must end in \.html"):
        report.save(tmp_path / "report.pdf")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"gpueval\[plot\]"):
        report.save(tmp_path / "report.html")
    assert not list(tmp_path.iterdir())
    assert "table" in Page(report._repr_html_()).tags


@pytest.mark.parametrize("route", ["evaluate", "Evaluator"])
def test_a_multilabel_frames_columns_are_shown_by_their_names(route):
    pd = pytest.importorskip("pandas")
    y_true = pd.DataFrame({"spam": [1, 1, 0, 0], "rude": [1, 0, 1, 0]})
    y_pred, names = y_true.assign(rude=[1, 1, 0, 0])[["rude", "spam"]], ["f1_macro", "recall_per_class"]
    if route == "evaluate":
        report = evaluate(y_true, y_pred, task="multilabel", metrics=names)
    else:
        evaluator = Evaluator(names, task="multilabel", num_classes=2)
        evaluator.update(y_true, y_pred)
        report = evaluator.report()
    rows = [line.split() for line in repr(report).splitlines() if line.split()[:1] in (["spam"], ["rude"])]
    assert [(name, float(first)) for name, first, *_ in rows] == [("spam", 1), ("rude", 0.5)]
    assert "recall_per_class[rude]" in repr(report) and "recall_per_class[rude]" in report._repr_html_()
