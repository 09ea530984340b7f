site_name: driftwise
site_description: Reinforcement learning in continuous time
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            inherited_members: [report, save]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: { warnings: false }
            filters: ["!^_", "!^(pack|unpack|checked|greedy|of_runs|first_live|columns|space|leaves)$"]
markdown_extensions:
  - pymdownx.snippets: { check_paths: true }
  - pymdownx.superfences
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Tutorials: [tutorial-plant.md, tutorial-acrobot.md, tutorial-battery.md, tutorial-environment.md]
  - Guide: [data.md, tables.md, evaluate.md, large-logs.md, solve.md, train.md, environments.md, cli.md, files.md]
  - Methods: [method-evaluate.md, method-solve.md, method-train.md]
  - Reference: [api.md, benchmarks.md, code.md, changelog.md]
