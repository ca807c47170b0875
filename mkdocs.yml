site_name: slaplan
site_description: SLA-aware cloud capacity planning, with a proven gap
site_dir: build/site
use_directory_urls: false  # the site opens from the file system
strict: true
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # web fonts would need the network
  features: [navigation.footer, content.code.copy]
extra_css: [extra.css]

markdown_extensions:
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_unknown_params: false, warnings: false }
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Getting started:
      - getting-started/installation.md
      - getting-started/first-plan.md
      - getting-started/concepts.md
      - getting-started/glossary.md
  - How-to guides:
      - how-to/use-a-catalogue.md
      - how-to/import-a-kubernetes-cluster.md
      - how-to/consolidate-a-fleet.md
      - how-to/present-and-apply-a-plan.md
      - how-to/compare-with-a-node-autoscaler.md
      - how-to/what-if.md
      - how-to/decide-for-several-futures.md
      - how-to/explain-a-plan.md
      - how-to/cost-against-violations.md
      - how-to/control-a-cluster.md
      - how-to/scale-from-a-forecast.md
      - how-to/write-a-method.md
      - how-to/add-a-constraint.md
      - how-to/change-the-objective.md
      - how-to/use-another-solver.md
      - how-to/benchmark.md
      - how-to/run-on-dask.md
      - how-to/reproduce-a-paper.md
      - how-to/troubleshoot.md
  - Problems:
      - problems/placement.md
      - problems/clusters.md
      - problems/surviving-failures.md
      - problems/scaling.md
      - problems/scaling-inputs.md
      - problems/scaling-stateless.md
      - problems/scaling-control.md
      - problems/commitments.md
      - problems/reservation.md
      - problems/reservation-sizing.md
      - problems/reservation-pools.md
      - problems/leases.md
      - problems/federation.md
      - problems/federation-inputs.md
  - Reference:
      - reference/cli.md
      - reference/api.md
      - reference/input-formats.md
      - reference/catalogues.md
      - reference/kubernetes.md
      - reference/overrides.md
      - reference/result-files.md
      - reference/models.md
      - reference/sweeps.md
      - reference/decisions.md
      - reference/suites.md
      - reference/studies.md
      - reference/ranking.md
  - Theory:
      - Placement: theory/placement.md
      - Placement with backups: theory/survival.md
      - Placement with commitments: theory/commitments.md
      - Two-stage decisions: theory/decisions.md
      - The packing engine: theory/packing.md
      - Scaling: theory/scaling.md
      - Reservation: theory/reservation.md
      - Leases: theory/leases.md
      - Federation: theory/federation.md
  - Evidence:
      - evidence/benchmarks.md
      - Reproductions:
          - Overview: evidence/reproductions/index.md
          - Placement: evidence/reproductions/placement.md
          - Scaling: evidence/reproductions/scaling.md
          - Reservation: evidence/reproductions/reservation.md
          - Leases: evidence/reproductions/leases.md
          - Federation: evidence/reproductions/federation.md
  - Development:
      - development/architecture.md
      - development/placement-auto.md
      - development/adding-a-rule.md
      - development/adding-a-method.md
      - development/adding-a-problem.md
      - development/naming.md
      - development/tests.md
      - development/changelog.md
