- id: epidsl-fmt
  name: epidsl fmt
  description: Give .epi specs the one layout.
  entry: epidsl fmt
  language: python
  files: \.epi$

- id: epidsl-check
  name: epidsl check
  description: Find the errors in .epi specs, without reading their data.
  entry: epidsl check --no-data
  language: python
  files: \.epi$
