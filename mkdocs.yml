site_name: roadgraph
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            show_root_heading: true
            show_source: false
            separate_signature: true
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Tutorials:
      - tutorials/imagery.md
      - tutorials/tracks.md
      - tutorials/accessibility.md
      - tutorials/benchmarking.md
  - Manual:
      - graph.md
      - formats.md
      - masks.md
      - imagery.md
      - tracks.md
      - repair.md
      - descriptors.md
      - grading.md
      - scores.md
      - routing.md
      - maps.md
      - scale.md
  - Model cards:
      - models/forcenet.md
      - models/grader_gnn.md
      - models/grader_forest.md
      - models/vision_probe.md
      - models/repair.md
      - models/tracks.md
  - Reference:
      - api.md
      - commands.md
      - speed.md
      - papers.md
      - data.md
      - contributing.md
