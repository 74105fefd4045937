# Two headless reviewers, each in a worktree of its own. Point `workspace` at a Git repository, and then:
#   git diff main | castctl send @all -n review --wait
apiVersion: castctl.dev/v1
kind: Group
metadata: {name: review}
spec:
  workspace: .
  defaults:
    runner: headless
    isolation: worktree
    permissionMode: plan
    canMessage: []
    turnDeadlineSeconds: 900
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: correctness}
spec:
  runtime: claude
  role: Review the diff that you are sent for faults. Answer with the file, the line and an input that shows each one.
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: design}
spec:
  runtime: codex
  role: Review the diff that you are sent for logic written twice and needless complexity. Answer with a short list.
