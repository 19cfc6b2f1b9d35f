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
  - choosing.md
  - questions.md
  - Examples:
      - examples/actuary.md
      - examples/engineer.md
      - examples/analyst.md
  - Priors:
      - priors/smooth.md
      - priors/permutation-mixture.md
      - priors/series.md
      - priors/brownian.md
      - priors/random-density.md
      - priors/table.md
  - Margins:
      - unknown-margins.md
      - random-margins.md
      - dirichlet.md
      - vector.md
  - Tools:
      - copulas.md
      - permutations.md
      - studies.md
      - saving.md
  - Reference:
      - api.md
      - methods.md
      - papers.md
      - architecture.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/smooth.md
      - benchmarks/permutation-mixture.md
      - benchmarks/kernels.md
      - benchmarks/series.md
      - benchmarks/table.md
      - benchmarks/dirichlet.md
      - benchmarks/pairs.md
      - benchmarks/questions.md
      - benchmarks/threads.md
      - benchmarks/studies.md
