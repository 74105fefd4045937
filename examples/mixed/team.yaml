# A Claude Code lead, a Codex developer and a Gemini researcher.
apiVersion: castctl.dev/v1
kind: Group
metadata: {name: web}
spec:
  workspace: .
  trustWorkspace: true
  foreman: lead
  budget: {dailyTokens: 20000000}
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: lead}
spec:
  runtime: claude
  roleFiles: [roles/lead.md]
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: developer, labels: {tier: worker}}
spec:
  runtime: codex
  effort: high
  role: Make the changes that lead asks for, run the tests, and tell lead what you changed.
  reportsTo: lead
  canMessage: [lead, researcher]
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: researcher, labels: {tier: worker}}
spec:
  runtime: gemini
  permissionMode: plan
  role: Answer questions about this code and its libraries. Cite the files that you read.
  reportsTo: lead
