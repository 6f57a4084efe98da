# A page that no pattern names is listed under Manual.
nav:
  - index.md
  - Vignettes:
      - vignettes/getting*.md
      - vignettes/*.md
  - Manual:
      - concepts*.md
      - formulas*.md
      - "*.md"
  - api.md
