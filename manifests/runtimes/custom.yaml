apiVersion: castctl.dev/v1
kind: Runtime
metadata: {name: custom}
# Runs the actor's `command` exactly as written. What other runtimes get as flags, it gets as variables.
spec:
  model: {env: {CASTCTL_MODEL: "{{ model }}"}}
  effort: {env: {CASTCTL_EFFORT: "{{ effort }}"}}
  role: {env: {CASTCTL_ROLE: "{{ role }}"}}
  mcp:
    # `castctl mcp` is the mailbox, and `castctl mcp --server NAME` each of the actor's `mcpServers`.
    server: {}
  terminal: {alwaysReady: true}
