"""The public tables, from the folder that HQNN_JAX_TEST_DATA names, as the options of `hqnn-jax`."""

import os
from pathlib import Path

import hqnn_jax as hq

# By their number of rows.
TABLES = {
    "haberman": ("haberman.csv", {}),
    "ecoli3": ("ecoli3.dat", {}),
    "cervical-cancer": (
        "cervical-cancer.csv",
        {"target": "Biopsy", "drop": ["Hinselmann", "Schiller", "Citology"]},
    ),
    "oil-spill": ("oil-spill.csv", {}),
    "german": ("german.csv", {}),
    "yeast4": ("yeast4.dat", {}),
    "wine": ("winequality-red.csv", {"target": "quality", "positive": ["3", "4"]}),
    "digits-8": (None, {}),
    "churn": ("churn.csv", {}),
    "churn-bom": ("churn-bom.csv", {}),
    "sick": ("sick.arff", {}),
    "TUANDROMD": ("TUANDROMD.csv", {"positive": "malware"}),
    "bank": ("bank.csv", {}),
    "clamp": ("clamp.csv", {"target": "class", "positive": "1"}),
    "mammography": ("mammography.csv", {}),
    "credit-card-fraud": (None, {}),
}
# The default candidates were picked on digits-8, bank, mammography, oil-spill and clamp.
FOR_CHECKING = ("churn", "german", "sick", "haberman", "cervical-cancer", "TUANDROMD")
TIMED = ("digits-8", "churn", "german", "sick")


def source(name):
    file = TABLES[name][0]
    return str(Path(os.environ["HQNN_JAX_TEST_DATA"]) / file) if file else name


def load(name):
    return hq.load_dataset(source(name), **TABLES[name][1])


def arguments(name):
    words = [source(name)]
    for option, value in TABLES[name][1].items():
        flag = "--" + option.replace("_", "-")
        values = value if isinstance(value, list) else [value]
        words += [flag] if value is True else [word for each in values for word in (flag, each)]
    return words
