site_name: tcal
site_dir: build/site
strict: true
use_directory_urls: false

theme: readthedocs

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/site/hooks.py]
exclude_docs: /site/
not_in_nav: /validation/*

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as where the repository is browsed.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            extensions: [docs/site/doctests.py]
            preload_modules: [tcal_builtin]
            docstring_options: {warn_missing_types: false, returns_named_value: false, returns_multiple_items: false}
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_labels: false
            show_root_heading: true
            show_source: false

# docs/site/hooks.py adds the reference.
nav:
  - index.md
  - Start: [guide.md, examples.md, conventions.md, catalogue.md]
  - Judge and mend:
      - inference.md
      - audit.md
      - repair.md
      - comparing.md
      - monitoring.md
      - distributions.md
      - oracle.md
  - Fit: [fitting.md, designs.md, boosting.md, pareto.md]
  - Your data and tools:
      - command-line.md
      - hubs.md
      - fields.md
      - scikit-learn.md
      - dask.md
      - saving.md
      - plugins.md
  - About: [performance.md, validation/README.md, architecture.md, changelog.md]
