"""Results that several test files read, each trained once, and ways to read a page or a figure."""

import functools
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import matthews_corrcoef
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import hqnn_jax as hq
from hqnn_jax.experiments import Comparison, FitKey, FitRecord, read_result
from tests.experiments.toys import HYBRID, RECIPE, table

NAMES = ["<script>", "=1+1", "[bold]", "a_b$%", "$x$"]


@functools.cache
def comparison():
    return hq.run_benchmark(
        {"toy": table()}, HYBRID, n_splits=4, n_seeds=2, recipe=RECIPE, noise_levels=[0.3, 0.05]
    )


@functools.cache
def several_datasets():
    datasets = {f"table {seed}": table(seed, signal=1.0) for seed in range(3)}
    conditions = {"logistic": LogisticRegression(), "bayes": GaussianNB(), "tree": DecisionTreeClassifier()}
    return read_result(hq.run(hq.Experiment(datasets, conditions, splits=hq.Folds(3), analysis=Comparison())))


def with_a_diverged_fit(result, losses):
    """The result as if the hybrid's second fold had diverged with its first seed."""
    fit = FitRecord("diverged", 0, "training diverged", losses=losses, validation_scores=losses / 10)
    return read_result(replace(result.record, fits={**result.record.fits, FitKey("toy", "hybrid", 1): fit}))


def held_out(record, dataset, condition):
    """The test labels and the fit, in the order of splits and seeds."""
    data = record.datasets[dataset]
    return [
        (data.y[split.test], record.fits[FitKey(dataset, condition, index, seed)])
        for index, split in enumerate(data.splits)
        for seed in range(record.n_seeds)
    ]


def chances(logits):
    return 1 / (1 + np.exp(-np.asarray(logits, float)))


def fold_mcc(record, dataset, condition, swept=None):
    """From the stored logits, by scikit-learn."""
    scores = [
        matthews_corrcoef(
            y,
            chances(fit.swept_logits[swept] if swept else fit.test_logits)
            >= fit.swept_thresholds.get(swept, fit.threshold),
        )
        for y, fit in held_out(record, dataset, condition)
    ]
    return np.reshape(scores, (-1, record.n_seeds)).mean(axis=1)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


class Page(HTMLParser):
    """The tags and attributes of some HTML, and its text inside and outside of SVG."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text, self.svg_text, self._in_svg = [], [], "", "", False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += [(tag, name, value, self._in_svg) for name, value in attributes]
        self._in_svg |= tag == "svg"

    def handle_endtag(self, tag):
        self._in_svg &= tag != "svg"

    def handle_data(self, data):
        if self._in_svg:
            self.svg_text += data + "\n"
        else:
            self.text += data + "\n"
