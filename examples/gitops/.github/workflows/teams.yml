# Checks the manifests of each pull request, and comments with who restarts, loses a conversation or gains permissions.
# Set the repository variable CASTCTL_GIT to the Git URL of castctl, and CASTCTL_REV to the commit to build.
name: teams
on:
  pull_request:
    paths: [teams/**]
permissions:
  contents: read
  pull-requests: write
jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/castctl*
          key: castctl-${{ runner.os }}-${{ vars.CASTCTL_REV }}
      - if: steps.cache.outputs.cache-hit != 'true'
        env:
          URL: ${{ vars.CASTCTL_GIT }}
          REV: ${{ vars.CASTCTL_REV }}
        run: cargo install --locked --git "$URL" --rev "$REV" castctl
      - run: castctl validate -f teams --strict -o github
      - env:
          BASE: ${{ github.event.pull_request.base.sha }}
        # Exit code 1 only says that there are differences.
        run: |
          castctl diff -f teams --base "$BASE" -o markdown > plan.md || [ $? = 1 ]
          cat plan.md >> "$GITHUB_STEP_SUMMARY"
      - if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --repo "$GITHUB_REPOSITORY" --body-file plan.md --edit-last --create-if-none
