name: Studies

on: [pull_request]

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # `diff` reads the base branch.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Set the repository's variable EPIDSL to what pip should install: a wheel, or a git address with a commit.
      - run: pip install "$EPIDSL"
        env:
          EPIDSL: ${{ vars.EPIDSL }}
      - run: epidsl fmt --check lib studies
      - run: epidsl check --format github studies
      - name: Show what changed in meaning
        run: |
          for spec in studies/*.epi; do
            git cat-file -e "origin/$GITHUB_BASE_REF:$spec" 2>/dev/null || continue
            epidsl diff "origin/$GITHUB_BASE_REF:$spec" "$spec" --format markdown >> "$GITHUB_STEP_SUMMARY" || test $? = 3
          done
      - run: epidsl verify studies
