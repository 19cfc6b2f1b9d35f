site_name: frechetbayes
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
markdown_extensions:
  - pymdownx.superfences
nav:
  - index.md
  - tutorial.md
  - choosing.md
  - Examples:
      - examples/actuary.md
      - examples/engineer.md
      - examples/analyst.md
      - examples/statistician.md
  - Data:
      - data.md
      - gaps.md
      - design.md
      - many-variables.md
  - Questions:
      - questions.md
      - scenarios.md
      - contours.md
      - bounds.md
      - checks.md
  - Margins:
      - unknown-margins.md
      - parametric-margins.md
      - random-margins.md
      - dirichlet.md
      - vector.md
  - Priors:
      - priors/smooth.md
      - priors/permutation-mixture.md
      - priors/series.md
      - priors/brownian.md
      - priors/random-density.md
      - priors/table.md
  - Tools:
      - copulas.md
      - permutations.md
      - scikit-learn.md
      - studies.md
      - saving.md
  - Reference:
      - api.md
      - methods.md
      - accuracy.md
      - papers.md
      - architecture.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/smooth.md
      - benchmarks/margins.md
      - benchmarks/design.md
      - benchmarks/calibration.md
      - benchmarks/many-variables.md
      - benchmarks/table.md
      - benchmarks/permutation-mixture.md
      - benchmarks/series.md
      - benchmarks/dirichlet.md
      - benchmarks/pairs.md
      - benchmarks/questions.md
      - benchmarks/bounds.md
      - benchmarks/kernels.md
      - benchmarks/threads.md
      - benchmarks/studies.md
