site_name: hqnn_jax
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Guide: index.md
  - Getting an answer: decide.md
  - Methodology: methodology.md
  - Data: data.md
  - Records and reports: records.md
  - Studies: suite.md
  - Circuits and models: models.md
  - Quantum kernels: kernels.md
  - Noise, devices and the simulator: noise.md
  - Training: training.md
  - Using a trained model: estimators.md
  - Experiments of your own: experiments.md
  - Performance: performance.md
  - Reference: api.md
  - Changelog: changelog.md
  - Architecture: architecture.md
