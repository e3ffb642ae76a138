"""The whole study of the twenty tables: python -m tests.benchmarks.study DIR

It keeps its records in DIR, and resumes from them. After the answers come both curves on the tables with the
most positives, and for each table the formula of the hybrid that the run chooses on all its rows.
"""

import json
import sys
from pathlib import Path

import hqnn_jax as hq
from hqnn_jax.cli.running import keep_compiled_code
from hqnn_jax.experiments import suite_study
from hqnn_jax.reporting import write_report

MOST_POSITIVES = ("ada", "sylva", "satimage")
OF_A_FORMULA = ("method", "n_terms", "terms_needed", "terms_for_each_class", "agreement", "entanglement")


def main(folder):
    keep_compiled_code()
    answers = suite_study(controls=["catboost"], record_path=folder / "answers")
    results = {"answers": answers}
    for name in MOST_POSITIVES:
        for over in ("params", "rows"):
            part = f"{name}-{over}"
            results[part] = hq.curve({name: f"suite:{name}"}, over=over, record_path=folder / part)
    for part, result in results.items():
        assert not any(fit.failed for fit in result.record.fits.values()), part
        write_report(result, folder / part)
        print(result, flush=True)
    for name in answers.record.datasets:
        table = hq.load_dataset(f"suite:{name}")
        found = hq.explain(hq.fit_from(answers.record, table), table.X).to_dict()
        print(name, json.dumps({key: found[key] for key in OF_A_FORMULA}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
