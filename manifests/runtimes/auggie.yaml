apiVersion: castctl.dev/v1
kind: Runtime
metadata: {name: auggie}
spec:
  binary: auggie
  package: {npm: "@augmentcode/auggie"}
  installHint: npm install -g @augmentcode/auggie
  versionArgs: [--version]
  login: {args: [account, status], hint: "run `auggie login`, or set AUGMENT_SESSION_AUTH"}
  passEnv: [
    AUGMENT_API_TOKEN, AUGMENT_API_URL, AUGMENT_SESSION_AUTH, NODE_TLS_REJECT_UNAUTHORIZED, NODE_USE_ENV_PROXY,
    NODE_USE_SYSTEM_CA,
    ]
  env: {AUGMENT_DISABLE_AUTO_UPDATE: "1"}
  model: {args: [--model, "{{ model }}"]}
  effort: {args: [--reasoning-effort, "{{ effort }}"]}
  role:
    files: {role.md: "{{ instructions }}"}
    args: [--rules, "{{ dir }}/role.md"]
  # It runs whatever no rule names, and rules take no wildcard, so it cannot be made to ask about everything.
  permissionModes:
    bypassPermissions: {}
  # It has no trust dialog, and these can name hooks and MCP servers.
  projectFiles: [.augment/settings.json, .augment/settings.local.json]
  mcp:
    server:
      merge:
        mcp:
          mcpServers:
            "{{ server.name }}": {command: "{{ server.command }}", args: "{{ server.args }}"}
  documents:
    mcp:
      pass: {files: {mcp.json: "{{ document | json }}"}, args: [--mcp-config, "{{ dir }}/mcp.json"]}
  terminal:
    ready: '\? to show shortcuts'
    busy: '• esc to interrupt|Tool Approval Required|Always index this workspace'
    submitDelayMs: 300
  blockers:
    - {pattern: Login to continue, message: "it is not logged in, which `auggie login` settles"}
    - {pattern: 'Press return to continue, or esc to skip', message: it has not been through its first-run set-up}
    # That uploads the code, which is more than `trustWorkspace` agrees to.
    - {pattern: Always index this workspace|Workspace Indexing Permission, message: "it asks whether to index the directory, which `args: [--allow-indexing]` settles"}
