# The manual as a site: `mkdocs build` writes it to build/site.
site_name: bayesnb
site_description: Bayesian naive Bayes, with an interval on every probability
site_dir: build/site
use_directory_urls: false # The pages then open from disk, with no server.
exclude_docs: |
  *.py
  *.pyc

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # No request to a font host.
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.sections]
extra:
  generator: false
extra_css: [site/style.css]

hooks: [docs/site/repository.py, docs/site/notebooks.py, docs/site/reference.py]
watch: [README.md, CONTRIBUTING.md, bayesnb, notebooks]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warnings: false } # Types are often left to the signature.
            extensions: [docs/site/parameters.py]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

markdown_extensions:
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

# The hooks fill in the notebooks and the reference.
nav:
  - Home: index.md
  - Tutorials:
      - Scoring loans: credit-scoring.md
      - Comparing MLE, MAP and Bayes: comparing-estimates.md
      - A first lesson: first-lesson.md
  - Modelling:
      - choosing-a-model.md
      - priors-and-estimates.md
      - dependence.md
      - calibration.md
      - sampling.md
      - pymc-and-arviz.md
  - Predicting:
      - uncertainty.md
      - decisions.md
      - explaining.md
  - Working with files:
      - command-line.md
      - reading-files.md
      - model-files.md
      - scale.md
  - Teaching:
      - explore.md
      - worked-solutions.md
      - Notebooks: []
  - Looking up:
      - from-scikit-learn.md
      - upgrading.md
      - figures.md
      - Reference: [reference.md]
  - Developing:
      - CONTRIBUTING.md
      - architecture.md
