# The manual as a site: Zensical's settings, for `python docs/site/build.py`.
site_name: bayesnb
site_description: Bayesian naive Bayes, with an interval on every probability
docs_dir: build/docs
site_dir: build/site
use_directory_urls: false # The pages then open from disk, with no server.
exclude_docs: SUMMARY.md
strict: true

theme:
  font: false # No request to a font host.
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.sections]
extra:
  generator: false
extra_css: [site/style.css]

plugins:
  - search
  - literate-nav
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
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - toc: { permalink: true }

# The build writes the list of the reference's pages, as reference/SUMMARY.md.
nav:
  - Home: index.md
  - Tutorials:
      - How far to trust a prediction: trust.md
      - A scorecard for loans: credit-scoring.md
      - Text with few labels: text.md
      - Comparing MLE, MAP and Bayes: comparing-estimates.md
      - A first lesson: first-lesson.md
  - Guides:
      - choosing-a-model.md
      - predictions.md
      - priors-and-estimates.md
      - calibration.md
      - sampling.md
      - scale.md
      - command-line.md
      - model-files.md
  - Notebooks: [notebooks/index.md, "notebooks/?-*.md", "notebooks/*.md"]
  - Looking up:
      - upgrading.md
      - figures.md
      - Reference: reference/
  - Developing:
      - CONTRIBUTING.md
      - architecture.md
