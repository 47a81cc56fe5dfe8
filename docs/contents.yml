root: README
subtrees:
  - caption: First steps
    entries:
      - file: docs/tutorial
      - file: docs/concepts
      - file: docs/inputs
      - file: docs/donors
  - caption: Analyses
    entries:
      - file: docs/cis
      - file: docs/joint
      - file: docs/contexts
      - file: docs/fine-mapping
      - file: docs/colocalisation
      - file: docs/trans
      - file: docs/co-expression
      - file: docs/abundance
      - file: docs/replication
      - file: docs/meta-analysis
      - file: docs/compare
      - file: docs/power
  - caption: Results
    entries:
      - file: docs/report
      - file: docs/outputs
      - file: docs/folders
      - file: docs/export
      - file: docs/api
  - caption: Background
    entries:
      - file: docs/model
        entries:
          - glob: docs/methods/*
      - file: docs/validation
        entries:
          - glob: verification/*
      - file: docs/performance
        entries:
          - glob: benchmarks/*
      - file: docs/architecture
      - file: CHANGELOG
