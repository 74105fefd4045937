# A CLI that castctl has never heard of, described in a Runtime. `my-agent` is a stand-in script beside this file.
apiVersion: castctl.dev/v1
kind: Group
metadata: {name: own}
---
apiVersion: castctl.dev/v1
kind: Runtime
metadata: {name: my-agent}
spec:
  binary: ./my-agent
  versionArgs: [--version]
  version: ">=1.0"
  passEnv: [MY_AGENT_*]
  model: {args: [--model, "{{ model }}"]}
  role:
    files: {role.md: "{{ instructions }}"}
    args: [--prompt-file, "{{ dir }}/role.md"]
  mcp:
    server:
      merge:
        servers:
          "{{ server.name }}": {command: "{{ server.command }}", args: "{{ server.args }}"}
  documents:
    servers:
      pass: {args: [--mcp, "{{ document | json }}"]}
  terminal: {ready: 'ready>\z'}
  blockers:
    - {pattern: Please sign in, message: "it is not signed in, which `my-agent login` settles"}
---
apiVersion: castctl.dev/v1
kind: Actor
metadata: {name: helper}
spec:
  runtime: my-agent
  model: small
