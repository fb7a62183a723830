site_name: gpueval
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - metrics.md
  - retrieval.md
  - sampling.md
  - training.md
  - from-torchmetrics.md
  - comparing.md
  - intervals.md
  - scaling.md
  - differences.md
  - performance.md
  - design.md
  - cuda.md
  - kernels.md
  - reference.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_source: false
            show_root_heading: true
            separate_signature: true
            filters: ["!^_"]
            docstring_options:
              warnings: false
