# A page that no pattern names is listed under Manual.
nav:
  - index.md
  - Vignettes:
      - vignettes/getting*.md
      - vignettes/*.md
  - Manual:
      - {glob: concepts*.md, ignore_no_matches: true}
      - {glob: formulas*.md, ignore_no_matches: true}
      - "*.md"
  - api.md
