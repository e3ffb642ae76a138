site_name: hqnn_jax
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Getting started: index.md
  - Getting an answer: decide.md
  - Methodology: methodology.md
  - Data: data.md
  - Models:
      - Circuits and models: models.md
      - A circuit of your own: own-circuits.md
      - Noise, shots and devices: noise.md
      - Training: training.md
      - Optimisers: optimizers.md
      - Estimators and saved models: estimators.md
      - Exporting a circuit: export.md
      - Quantum kernels: kernels.md
      - Diagnostics: diagnostics.md
  - Experiments:
      - The runner: experiments.md
      - Choosing the score: scores.md
      - Records: records.md
      - Baselines: baselines.md
      - Grid search: search.md
      - Progress and reports: reports.md
      - Devices and clusters: clusters.md
  - Evaluation: evaluation.md
  - The simulator: simulator.md
  - Performance: performance.md
  - Studies:
      - Credit-card fraud: fraud-study.md
      - Reducers before a VQC: reducer-study.md
  - Reference:
      - Command line: command-line.md
      - API: api.md
      - From hqnn-forge or qmlkit: migration.md
      - Architecture: architecture.md
