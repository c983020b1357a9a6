site_name: FastTTS
docs_dir: ../../docs
site_dir: ../../build/site
use_directory_urls: false # The site then works from a folder, with no server.
hooks: [pages.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../../src/python]
          options:
            allow_inspection: false
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            extensions: [docstrings.py]
            inherited_members: true
            line_length: 80
            members_order: [__all__, source]
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_labels: false
            show_overloads: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true

validation:
  omitted_files: warn
  anchors: warn

nav:
  - Home: index.md
  - Installing: install.md
  - Tutorials:
      - Speeding up Piper: tutorials/piper.md
      - Your own C++ trainer: tutorials/cpp.md
  - Trainers:
      - trainers/README.md
      - trainers/piper.md
      - trainers/coqui.md
      - trainers/vits.md
      - trainers/forks.md
      - trainers/glow-tts.md
      - trainers/matcha.md
      - trainers/espnet.md
      - trainers/tacotron2.md
      - trainers/wavernn.md
      - trainers/hifigan.md
      - trainers/tensorflow.md
      - trainers/fusion.md
      - trainers/graphs.md
      - trainers/rules.md
  - Using the library:
      - diagnose.md
      - pytorch.md
      - cpp.md
      - data.md
      - gradients.md
  - Operations:
      - alignment.md
      - spectrogram.md
      - attention.md
      - xl-attention.md
      - decoder.md
      - layers.md
      - flows.md
      - vocoder.md
  - Programs:
      - forced-aligner.md
      - train-aligner.md
  - Reference:
      - Python API: python-reference.md
      - C++ API: cpp-reference/index.html
      - performance.md
      - errors.md
      - glossary.md
  - Development:
      - contributing.md
      - development.md
      - new-operation.md
      - architecture.md
      - emulator.md
