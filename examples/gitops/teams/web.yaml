# On the machine that runs the team:
#   castctl sync URL_OF_THIS_REPOSITORY --path teams --workspace ~/src/web
apiVersion: castctl.dev/v1
kind: Group
metadata: {name: web}
spec:
  foreman: lead
  defaults: {runtime: claude, isolation: worktree}
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: lead}
spec:
  role: Split the work, and review it.
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: backend}
spec:
  runtime: codex
  reportsTo: lead
  secretEnv:
    GITHUB_TOKEN: {fromFile: ~/.config/web-team/github-token}
