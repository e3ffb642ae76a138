site_name: hqnn_jax
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Guide: index.md
  - Studies:
      - Twenty public tables: suite.md
      - Credit-card fraud: fraud-study.md
      - Reducers before a VQC: reducer-study.md
  - "Reference: the comparison":
      - Getting an answer: decide.md
      - Testing a paper's claim: claims.md
      - Methodology: methodology.md
      - Data: data.md
      - Choosing the score: scores.md
      - Records: records.md
      - Reports and progress: reports.md
  - "Reference: models":
      - Circuits and models: models.md
      - A circuit of your own: own-circuits.md
      - Quantum kernels: kernels.md
      - Noise, shots and devices: noise.md
      - Training: training.md
      - Optimisers: optimizers.md
      - Estimators and saved models: estimators.md
      - Exporting a circuit: export.md
      - Diagnostics: diagnostics.md
  - "Reference: other experiments":
      - The runner: experiments.md
      - Baselines: baselines.md
      - Grid search: search.md
      - Devices and clusters: clusters.md
      - Scores and tests: evaluation.md
  - "Reference: the package":
      - Command line: command-line.md
      - API: api.md
      - The simulator: simulator.md
      - Performance: performance.md
      - From hqnn-forge or qmlkit: migration.md
      - Changelog: changelog.md
      - Architecture: architecture.md
