site_name: alloop
site_description: "Active learning on PyTorch Lightning: compare strategies, test models, label data."
strict: true
use_directory_urls: false  # so that the pages can be read from disk

theme:
  name: material
  font: false  # the site loads nothing from elsewhere
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site-tools/extra.css]
exclude_docs: |
  /site-tools/*.py
  __pycache__/
hooks: [docs/site-tools/hooks.py]
watch: [alloop, examples]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - tables
  - toc: {permalink: true, toc_depth: 4}
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets: {base_path: !relative $config_dir, check_paths: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/site-tools/docstrings.py]
            docstring_options: {returns_multiple_items: false}
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            show_labels: false
            show_attribute_values: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 90
            filters: ["!^_"]

nav:
  - Home: index.md
  - Start:
      - Compare strategies: start/compare.md
      - Test a trained model: start/test.md
      - Label real data: start/label.md
      - Terms: terms.md
      - From modAL, baal or scikit-activeml: migrating.md
      - Whole programs: examples.md
  - How-to:
      - Experiments:
          - Run the loop: loop.md
          - Choose a strategy: choosing.md
          - Compare strategies: studies.md
          - Run recipes: recipes.md
          - Add metrics, inspect rounds: experiments.md
          - Write a strategy: own-strategies.md
          - Run in parallel: cluster.md
      - Data and models:
          - Load data: data.md
          - DataModules and transforms: batches.md
          - Neural networks: models.md
          - Lightning projects: lightning.md
          - scikit-learn models: scikit-learn.md
          - Pretrained encoders: hub.md
          - Photos: photos.md
      - Other tasks:
          - Multi-label: multilabel.md
          - Regression: regression.md
          - Spans: spans.md
          - Segmentation: segmentation.md
      - Testing a model:
          - Find its mistakes: testing.md
          - Estimate its accuracy: estimating.md
      - Labelling:
          - Label your data: labeling.md
          - Use the web page: page.md
          - Use spreadsheets and files: files.md
          - Start with no labels: starting.md
          - Stop and finish: finishing.md
          - Search for a rare class: searching.md
          - Work as a team: teams.md
          - Change a project: changes.md
  - Methods:
      - Strategies: methods/strategies.md
      - Scoring: methods/scoring.md
      - Models: methods/models.md
      - Measuring accuracy: methods/accuracy.md
      - Starting and finishing: methods/labeling.md
      - Agreement and consensus: methods/teams.md
      - Background training: methods/background.md
      - References: methods/references.md
  - Measured figures:
      - About the figures: figures/index.md
      - Strategies: figures/strategies.md
      - Models: figures/models.md
      - Testing a model: figures/testing.md
      - Replication: figures/replication.md
      - Labelling: figures/labeling.md
      - Teams and crashes: figures/teams.md
      - Speed and memory: figures/performance.md
  - Reference:
      - Python API: api.md
      - Command line: cli.md
      - Stored formats: formats.md
      - Limits: limits.md
      - What alloop guesses: guesses.md
      - Safety of your work: safety.md
  - Contributing:
      - Contributor guide: contributing.md
      - Design: design.md
      - Benchmark commands: benchmarks.md
  - Changelog: changelog.md
