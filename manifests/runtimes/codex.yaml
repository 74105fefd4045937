apiVersion: castctl.dev/v1
kind: Runtime
metadata: {name: codex}
spec:
  binary: codex
  package: {npm: "@openai/codex"}
  installHint: npm install -g @openai/codex
  versionArgs: [--version]
  testedWith: "0.177.4"
  login:
    args: [login, status]
    hint: run `codex login`
    # The check also fails for a provider that has its own key.
    required:
      args: [app-server]
      input:
        - &initialize '{"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "castctl", "version": "1"}}}'
        - '{"id": 2, "method": "account/read", "params": {}}'
      pointer: /result/requiresOpenaiAuth
    otherCredentials: '^CODEX_ACCESS_TOKEN$|model_provider|^(-p|--profile|--oss)'
    replacedBy: '^CODEX_ACCESS_TOKEN$'
    credentialsFile: "{{ env.CODEX_HOME | default(env.HOME ~ '/.codex') }}/auth.json"
  passEnv:
    - OPENAI_*
    - AZURE_OPENAI_*
    - CODEX_API_KEY
    - CODEX_ACCESS_TOKEN
    - CODEX_CA_CERTIFICATE
    - CODEX_HOME
    - CODEX_SQLITE_HOME
    - CODEX_OSS_*
    - AWS_*
    - GOOGLE_APPLICATION_CREDENTIALS
    - GOOGLE_CLOUD_*
  dropEnv: [CODEX_THREAD_ID, CODEX_SANDBOX, CODEX_SANDBOX_NETWORK_DISABLED]
  # Any -c also keeps it from starting a shared background server, which would outlive the actor.
  # A login shell would replace the actor's PATH with that of /etc/profile.
  args: [-c, check_for_update_on_startup=false, -c, allow_login_shell=false]
  model: {args: [-m, "{{ model }}"]}
  effort: {args: [-c, "model_reasoning_effort={{ effort | toml }}"]}
  effortLevels: [none, minimal, low, medium, high, xhigh, max, ultra, persistent]
  role: {args: [-c, "developer_instructions={{ instructions | toml }}"]}
  permissionModes:
    plan: {args: [-a, never, -s, read-only]}
    attended: {args: [-a, on-request, -s, read-only]}
    # `git` selects the sandbox. `-s` would override it.
    auto: {args: [-a, on-request]}
    bypassPermissions: {args: [--dangerously-bypass-approvals-and-sandbox]}
  unrestricted:
    - --dangerously-bypass-approvals-and-sandbox
    - --yolo
    - -s danger-full-access
    - --sandbox danger-full-access
    - sandbox_mode danger-full-access
    - default_permissions :danger-full-access
  # `workspace-write` has the Git directory read-only. A permission profile can open it, and close paths inside it.
  # Codex ignores `sandbox_workspace_write` under a profile, so the user's and a trusted project's values are copied.
  git:
    args:
      - -c
      - default_permissions="castctl"
      - -c
      - >-
        {% set own = read_config(env.CODEX_HOME | default(env.HOME ~ '/.codex') ~ '/config.toml').sandbox_workspace_write | default({}) -%}
        {% set project = read_config(workdir ~ '/.codex/config.toml').sandbox_workspace_write | default({}) if trusted else {} -%}
        {% set sandbox = dict(own, **project) -%}
        permissions.castctl={extends=":workspace", network={enabled={{ sandbox.network_access | default(false) | toml }}}, filesystem={
        ":root"="read"{% for path, access in git_paths | items %}, {{ path | json }}="{{ access }}"{% endfor -%}
        {% for path in sandbox.writable_roots | default([]) | unique if path not in git_paths %}, {{ path | json }}="write"{% endfor -%}
        {% if sandbox.exclude_slash_tmp | default(false) %}, ":slash_tmp"="read"{% endif -%}
        {% if sandbox.exclude_tmpdir_env_var | default(false) %}, ":tmpdir"="read"{% endif %}}}
  trust: {args: [-c, "projects={{ {workdir: {'trust_level': 'trusted'} } | toml }}"]}
  # It reads command rules only from files beside its configuration, so a hook denies, and the holder answers the approval
  # request of an allowed command. Paths go into a profile on top of the mode's, in which the longest path decides.
  permissionRules:
    allow:
      command: {modes: [attended, auto], leavesSandbox: true}
      mcpServer: {ownServersOnly: true}
      # Its sandbox reads every file.
      read: {}
      write: &profile
        modes: [plan, attended, auto]
        replacesFlags: [-s]
        conflictingArgs: '^(-s|--sandbox|--full-auto|--add-dir)|(^|^-c|=)(sandbox_mode|default_permissions|permissions)\b'
        pass:
          merge: {protocol: "{{ dict(sandbox=none, permissions='castctl-rules') }}"}
          args:
            - -c
            - default_permissions="castctl-rules"
            - -c
            - |-
              {%- set unreadable = permissions.deny.read | rejectattr('is_link') | map(attribute='path') | list -%}
              {%- set unwritable = permissions.deny.write | rejectattr('is_link') | map(attribute='path') | list -%}
              {%- for path in unreadable + unwritable if '*' in path or '?' in path or '[' in path or ']' in path -%}
                {{- refuse('Codex cannot enforce a deny rule for ' ~ path ~ ', because it takes that path as a glob') -}}
              {%- endfor -%}
              {%- set state = namespace(paths={}) -%}
              {#- A writable path that is not a directory breaks the sandbox. -#}
              {%- for rule in permissions.allow.write if not rule.is_link and find_files(rule.path, '') -%}
                {%- set state.paths = merge(state.paths, {rule.path: 'write'}) -%}
              {%- endfor -%}
              {%- for access, roots in [('read', unwritable), ('deny', unreadable)] -%}
                {%- for root in roots -%}
                  {%- set nested = ([workdir] + git_paths | list + state.paths | list) | select('startingwith', root | trim('/') | regex_replace('^.+', '/$0') ~ '/') -%}
                  {%- set state.paths = merge(state.paths, ([root] + nested | list) | to_map(access)) -%}
                {%- endfor -%}
              {%- endfor -%}
              permissions.castctl-rules={{ {'extends': 'castctl' if permission_mode == 'auto' else ':read-only', 'filesystem': state.paths} | toml }}
    deny:
      command: {hookMatcher: ^Bash$, pass: &hooksOn {args: [-c, features.hooks=true]}, conflictingArgs: &hooksOff '(^|^-c|[=._])hooks\b'}
      mcpServer: {hookMatcher: ^mcp__, pass: *hooksOn, conflictingArgs: *hooksOff}
      # Without the hook, it would ask for approval of a patch.
      read: &denyPath {<<: *profile, hookMatcher: ^apply_patch$}
      write: *denyPath
    probeDocument: hooks
  mcp:
    # It merges this with a user's entry of the same name, key by key, so `enabled` is spelt out. A server that is
    # not `required` can miss the first turn.
    server:
      args:
        - -c
        - "mcp_servers.{{ server.name }}={{ merge({'command': server.command, 'args': server.args, 'enabled': true, 'required': server.mailbox}, {'default_tools_approval_mode': 'approve'} if server.name in permissions.allow.mcpServer else {}) | toml }}"
    approve:
      args:
        - -c
        - 'mcp_servers.{{ mailbox }}.default_tools_approval_mode="approve"'
        # It would otherwise cut the middle out of a long message, without a word.
        - -c
        - "mcp_servers.{{ mailbox }}.tools.inbox_read.output_token_limit=200000"
  # It runs a hook only if it is told the hash of that hook's sorted, compact JSON. It caps two timeouts before hashing.
  hooks:
    merge:
      hooks:
        "{{ hook.event }}":
          - matcher: "{{ hook.matcher }}"
            hooks: [{type: command, command: "{{ hook.command }}", timeout: "{{ 3 if hook.event in ['SessionEnd', 'Interrupt'] else hook.timeout or 600 }}"}]
        state:
          "/<session-flags>/config.toml:{{ hook.event | regex_replace('([a-z])([A-Z])', '${1}_$2') | lower }}:{{ hook.index }}:0":
            trusted_hash: >-
              sha256:{{ ('{"event_name":' ~ (hook.event | regex_replace('([a-z])([A-Z])', '${1}_$2') | lower | json)
              ~ ',"hooks":[{"async":false,"command":' ~ (hook.command | json)
              ~ ',"timeout":' ~ (3 if hook.event in ['SessionEnd', 'Interrupt'] else hook.timeout or 600) ~ ',"type":"command"}]'
              ~ (',"matcher":' ~ (hook.matcher | json) if hook.matcher else '') ~ '}') | sha256 }}
  hookEvents:
    [PreToolUse, PermissionRequest, PostToolUse, PreCompact, PostCompact, SessionStart, SessionEnd, UserPromptSubmit,
    SubagentStart, SubagentStop, Stop, Interrupt]
  documents:
    hooks: {pass: {args: [-c, "hooks={{ document | toml }}"]}}
  subagents:
    files: {"agents/{{ subagent.name }}.toml": "developer_instructions = {{ subagent.prompt | toml }}"}
    args:
      - -c
      - "agents.{{ subagent.name }}={{ {'description': subagent.description, 'config_file': dir ~ '/agents/' ~ subagent.name ~ '.toml'} | toml }}"
  terminal:
    reportsStatus: true
    ready: Ask Codex to do anything
    # It reports idle while a menu is open. The last line then lists the menu's keys.
    busy: '(?i)\b(enter (to )?(select|confirm|continue)|esc (to )?(go )?(back|cancel|close))\b.*\z'
  interruptKey: "\e"
  slashCommands:
    - {name: /compact}
    - {name: /status, closeKey: "\e"}
    - {name: /mcp, closeKey: "\e"}
  approvals: {hook: true, hidesDialog: true, omitsDirectory: true}
  blockers:
    - {pattern: '(?m)^\W*Choose how you want to use Codex', message: "it is not logged in, which `codex login` settles"}
    - {pattern: '(?m)^\W*Trust this folder\?', message: "it asks whether to trust the directory, which `trustWorkspace: true` settles"}
    - {pattern: '(?m)^\W*Hooks need review', message: it asks for a review of hooks}
    - {pattern: '(?m)^\W*(\d\. )?Try new model', message: it offers to switch to a newer model}
    - {pattern: '(?m)^\W*This conversation is open in another app', message: its conversation is open in another program}
  sharesLogin: true
  session:
    resume: {args: [resume, "{{ session }}"]}
    folder: "{{ env.CODEX_HOME | default(env.HOME ~ '/.codex') }}"
    saved: "sessions/*/*/*/rollout-*-{{ session }}.jsonl*"
    openFile: '/rollout-[0-9T-]{19}-([0-9a-f-]{36})\.jsonl$'
    rejected: No saved session found with ID|failed to read session metadata
    ownArgs: [resume, fork]
    keepsRole: true
    # With a model given, it also takes the effort from its configuration, not from the conversation.
    resetModel:
      query:
        args: [app-server, -c, "projects={{ ({workdir: {'trust_level': 'trusted'} } if trusted else {}) | toml }}"]
        input: [*initialize, '{"id": 2, "method": "thread/start", "params": {"ephemeral": true}}']
        pointer: /result/model
      model: "{{ answer }}"
      ownArgs: '^(-m|--model|-p|--profile|--oss)|(^|^-c|=)model(_provider)? *='
    compact: /compact
  events:
    names: [SessionStart, UserPromptSubmit, PreToolUse, PostToolUse, PermissionRequest, Stop, Interrupt]
    probeDocument: hooks
  metering:
    id: /payload/info/total_token_usage/total_tokens
    tokens: [/payload/info/last_token_usage/input_tokens, /payload/info/last_token_usage/output_tokens]
    subagentEnd: '"payload":\{"type":"(task_complete|turn_aborted)"'
  headless:
    protocol: appServer
    args: [app-server, -c, allow_login_shell=false]
    model: {merge: {protocol: {model: "{{ model }}"}}}
    permissionModes:
      plan: {merge: {protocol: {approvalPolicy: never, sandbox: read-only}}}
      attended: {merge: {protocol: {approvalPolicy: on-request, sandbox: read-only}}}
      # Without `permissions`, a resumed thread keeps its earlier sandbox.
      auto: {merge: {protocol: {approvalPolicy: on-request, permissions: castctl}}}
      bypassPermissions: {merge: {protocol: {approvalPolicy: never, sandbox: danger-full-access}}}
    # It ignores an untrusted project's configuration without asking, and these are restrictions.
    projectFiles: [.codex/rules, .codex/hooks.json, .codex/config.toml#/hooks]
