apiVersion: castctl.dev/v1
kind: Runtime
metadata: {name: amp}
spec:
  binary: amp
  package: {npm: "@ampcode/cli"}
  installHint: npm install -g @ampcode/cli
  versionArgs: [--version]
  passEnv: [
    AMP_API_KEY, AMP_SETTINGS_FILE, AMP_URL, NODE_TLS_REJECT_UNAUTHORIZED, NODE_USE_ENV_PROXY, NODE_USE_SYSTEM_CA,
    ]
  args: [--no-ide]
  env: {AMP_SKIP_UPDATE_CHECK: "1"}
  # It has no flag for a model or a system prompt. The role arrives as the instructions of the mailbox server.
  # With no rules it approves everything. The first rule that matches wins.
  permissionModes:
    attended:
      merge:
        settings:
          amp.dangerouslyAllowAll: false
          amp.permissions:
            - {tool: "mcp__{{ mailbox }}__*", action: allow}
            - {tool: Read, action: allow}
            - {tool: Grep, action: allow}
            - {tool: glob, action: allow}
            - {tool: "*", action: ask}
    bypassPermissions:
      merge:
        settings: {amp.dangerouslyAllowAll: true}
  unrestricted: [--dangerously-allow-all]
  # It has no trust dialog. These override the settings above, or run code.
  projectFiles: [.amp/settings.json, .amp/settings.jsonc, .amp/plugins]
  mcp:
    server:
      merge:
        mcp:
          "{{ server.name }}": {command: "{{ server.command }}", args: "{{ server.args }}"}
  documents:
    mcp:
      pass: {files: {mcp.json: "{{ document | json }}"}, args: [--mcp-config, "{{ dir }}/mcp.json"]}
    # The flag replaces the user's own file, so this one includes it. Their rules that restrict come first.
    settings:
      baseFlag: --settings-file
      pass:
        args: [--settings-file, "{{ dir }}/settings.json"]
        files:
          settings.json: |
            {%- set path = env.XDG_CONFIG_HOME | default(env.HOME ~ '/.config') ~ '/amp/settings.json' -%}
            {%- set saved = read_config(env.AMP_SETTINGS_FILE | default(path if read_file(path) else path ~ 'c')) -%}
            {%- set restrictions = saved['amp.permissions'] | default([]) | rejectattr('action', 'eq', 'allow') | list -%}
            {{- merge(saved, {'amp.permissions': none}, {'amp.permissions': restrictions}, document) | json -}}
  terminal:
    ready: '(?i)ctrl\+o for commands|(?m)^ *╰─'
    busy: '(?im)^ *╰ |esc to cancel|waiting for approval|run this command\?|allow (editing|creating) file:|confirm tool call'
    submitDelayMs: 300
  blockers:
    - {pattern: 'No API key found\. Starting login flow|Would you like to log in to Amp\?', message: "it is not logged in, which `amp login` or AMP_API_KEY settles"}
    - {pattern: Space to continue|Enter to get started, message: it has not been through its first-run set-up}
