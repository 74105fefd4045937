apiVersion: castctl.dev/v1
kind: Runtime
metadata: {name: claude}
spec:
  binary: claude
  package: {npm: "@anthropic-ai/claude-code"}
  installHint: npm install -g @anthropic-ai/claude-code
  versionArgs: [--version]
  testedWith: "2.1.358"
  # Before a turn, its terminal does not show that it is logged out.
  login:
    args: [auth, status]
    hint: run `claude auth login`, or set ANTHROPIC_API_KEY and apply again
    loggedOut: '"loggedIn": *false'
    otherCredentials: >-
      ANTHROPIC_\w*(KEY|TOKEN|HEADERS|PROFILE|SOCKET)|CLAUDE_CODE_(OAUTH|USE|CLIENT)_|apiKeyHelper|^--settings
    replacedBy: '^(ANTHROPIC_(API_KEY|AUTH_TOKEN)|CLAUDE_CODE_(OAUTH_TOKEN|USE_(BEDROCK|VERTEX|FOUNDRY)))$'
    settingsFiles:
      - "{{ env.CLAUDE_CONFIG_DIR | default(env.HOME ~ '/.claude') }}/settings.json"
      - "{{ workdir }}/.claude/settings.json"
      - "{{ workdir }}/.claude/settings.local.json"
      - "{{ repository }}/.claude/settings.local.json"
      - /etc/claude-code/managed-settings.json
      - /Library/Application Support/ClaudeCode/managed-settings.json
    credentialsFile: "{{ env.CLAUDE_CONFIG_DIR | default(env.HOME ~ '/.claude') }}/.credentials.json"
    stateFiles: ["{{ env.CLAUDE_CONFIG_DIR | default(env.HOME) }}/.claude.json"]
  passEnv:
    - ANTHROPIC_*
    - CLAUDE_CONFIG_DIR
    - CLAUDE_CODE_OAUTH_*
    - CLAUDE_CODE_USE_*
    - CLAUDE_CODE_SKIP_ANTHROPIC_AWS_AUTH
    - CLAUDE_CODE_SKIP_ANTHROPIC_GOOGLE_CLOUD_AUTH
    - CLAUDE_CODE_SKIP_BEDROCK_AUTH
    - CLAUDE_CODE_SKIP_FOUNDRY_AUTH
    - CLAUDE_CODE_SKIP_MANTLE_AUTH
    - CLAUDE_CODE_SKIP_VERTEX_AUTH
    - CLAUDE_CODE_SKIP_AWS_CRED_CACHE
    - CLAUDE_CODE_SKIP_GOOGLE_CREDENTIAL_CHECK
    - CLAUDE_CODE_AWS_*
    - CLAUDE_CODE_CLIENT_*
    - CLAUDE_CODE_CERT_STORE
    - CLAUDE_CODE_PROXY_RESOLVES_HOSTS
    - CLAUDE_CODE_API_KEY_HELPER_TTL_MS
    - CLAUDE_CODE_ATTRIBUTION_HEADER
    - CLAUDE_CODE_AUTO_MODE_SERVER
    - CLAUDE_CODE_ENABLE_GATEWAY_MODEL_DISCOVERY
    - CLAUDE_CODE_EXTRA_BODY
    - CLAUDE_CODE_MAX_*
    - CLAUDE_CODE_SUBAGENT_MODEL
    - CLAUDE_CODE_DISABLE_BEDROCK_*
    - CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS
    - CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC
    - API_TIMEOUT_MS
    - MAX_THINKING_TOKENS
    - DISABLE_PROMPT_CACHING*
    - ENABLE_PROMPT_CACHING_*
    - DISABLE_AUTOUPDATER
    - DISABLE_TELEMETRY
    - DISABLE_ERROR_REPORTING
    # The default credential chains of Bedrock, Vertex AI and Foundry.
    - AWS_*
    - CLOUD_ML_REGION
    - VERTEX_REGION_*
    - GOOGLE_APPLICATION_CREDENTIALS
    - GOOGLE_CLOUD_*
    - GCLOUD_PROJECT
    - CLOUDSDK_CONFIG
    - AZURE_AUTHORITY_HOST
    - AZURE_CLIENT_*
    - AZURE_CONFIG_DIR
    - AZURE_FEDERATED_TOKEN_FILE
    - AZURE_TENANT_ID
    - AZURE_TOKEN_CREDENTIALS
  dropEnv:
    - CLAUDECODE
    - CLAUDE_CODE_SESSION_ID
    - CLAUDE_CODE_ENTRYPOINT
    - CLAUDE_CODE_SSE_PORT
    - CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR
  # Values follow `=`, since several of these flags would otherwise swallow the arguments after them.
  model: {args: ["--model={{ model }}"]}
  effort: {args: ["--effort={{ effort }}"]}
  effortLevels: [low, medium, high, xhigh, max]
  role:
    files: {role.md: "{{ instructions }}"}
    # With the snapshot on, a resumed conversation keeps its old role.
    args: ["--append-system-prompt-file={{ dir }}/role.md", --system-prompt-snapshot=off]
  permissionModes:
    # Claude Code's own plan mode refuses the mailbox. This lists the tools that only read, so that a tool which a later
    # version adds is left out too. An allow rule could approve any tool of the user's or the project's MCP servers.
    plan:
      args: [--permission-mode=dontAsk, "--tools=Read,Grep,Glob,Skill,ToolSearch,WebFetch,WebSearch", --strict-mcp-config]
      merge:
        settings:
          disableSkillShellExecution: true
          permissions:
            allow: ["Read(/{{ worktrees }}/**)"]
            deny: [Bash, PowerShell, Monitor, Edit, Write, NotebookEdit, EnterWorktree]
    attended: {args: [--permission-mode=manual]}
    auto: {args: [--permission-mode=auto]}
    bypassPermissions:
      args: [--permission-mode=bypassPermissions]
      merge:
        settings: {skipDangerousModePermissionPrompt: true}
  unrestricted: [--dangerously-skip-permissions, --allow-dangerously-skip-permissions, --permission-mode bypassPermissions]
  # It looks up trust under the main checkout's root, also in a worktree or a subdirectory.
  trust:
    merge:
      settings: {enableAllProjectMcpServers: true}
    config:
      file: "{{ env.CLAUDE_CONFIG_DIR | default(env.HOME) }}/.claude.json"
      format: json
      lockSuffix: .lock
      under: [projects, "{{ repository }}"]
      set: {hasTrustDialogAccepted: true, hasClaudeMdExternalIncludesApproved: true}
  # A path is a gitignore pattern, in which `//` is the root. `Edit` covers every tool that writes.
  permissionRules:
    allow: &routes
      command: &route
        pass:
          merge:
            settings:
              permissions:
                allow: >-
                  {{ permissions.allow.command | map('regex_replace', '^.+$', 'Bash($0 *)') | list
                  + permissions.allow.mcpServer | map('regex_replace', '^.+$', 'mcp__${0}__*') | list
                  + permissions.allow.read | map(attribute='path') | map('regex_replace', '[\\\\*?\\[\\]]', '\\$0') | map('regex_replace', '^(.*?)/?$', 'Read(/$1/**)') | list
                  + permissions.allow.write | map(attribute='path') | map('regex_replace', '[\\\\*?\\[\\]]', '\\$0') | map('regex_replace', '^(.*?)/?$', 'Edit(/$1/**)') | list }}
                deny: >-
                  {{ permissions.deny.command | map('regex_replace', '^.+$', 'Bash($0 *)') | list
                  + permissions.deny.mcpServer | map('regex_replace', '^.+$', 'mcp__${0}__*') | list
                  + permissions.deny.read | map(attribute='path') | map('regex_replace', '[\\\\*?\\[\\]]', '\\$0') | map('regex_replace', '^(.*?)/?$', 'Read(/$1/**)') | list
                  + permissions.deny.write | map(attribute='path') | map('regex_replace', '[\\\\*?\\[\\]]', '\\$0') | map('regex_replace', '^(.*?)/?$', 'Edit(/$1/**)') | list }}
      mcpServer: *route
      read: *route
      write: *route
    deny: *routes
  mcp:
    server:
      merge:
        mcp:
          mcpServers:
            "{{ server.name }}": {command: "{{ server.command }}", args: "{{ server.args }}", alwaysLoad: "{{ server.mailbox }}"}
    approve:
      merge:
        settings: {permissions: {allow: ["mcp__{{ mailbox }}__*"]}}
  hooks:
    merge:
      settings:
        hooks:
          "{{ hook.event }}":
            - matcher: "{{ hook.matcher }}"
              hooks: [{type: command, command: "{{ hook.command }}", timeout: "{{ hook.timeout }}"}]
  hookEvents:
    [PreToolUse, PostToolUse, PostToolUseFailure, PostToolBatch, PermissionRequest, PermissionDenied, Notification,
    UserPromptSubmit, UserPromptExpansion, Stop, StopFailure, SubagentStart, SubagentStop, PreCompact, PostCompact,
    Elicitation, ElicitationResult, TeammateIdle, TaskCreated, TaskCompleted, Setup, InstructionsLoaded, CwdChanged,
    FileChanged, ConfigChange, WorktreeCreate, WorktreeRemove, SessionStart, SessionEnd, PreModelSwitch,
    PostModelSwitch, MessageDisplay, DirectoryAdded]
  subagents:
    files: {"agents/{{ subagent.name }}.md": "{{ subagent.content }}"}
    merge:
      plugin: {name: team}
  # It ignores a plugin agent's `hooks` and `permissionMode`.
  subagentRestrictions: [tools, disallowedTools]
  skills:
    merge:
      plugin: {name: team}
  documents:
    mcp:
      pass: {files: {mcp.json: "{{ document | json }}"}, args: ["--mcp-config={{ dir }}/mcp.json"]}
    # Only the last --settings counts, so the actor's own is merged with ours.
    settings:
      baseFlag: --settings
      pass: {files: {launch-settings.json: "{{ document | json }}"}, args: ["--settings={{ dir }}/launch-settings.json"]}
    plugin:
      pass: {files: {.claude-plugin/plugin.json: "{{ document | json }}"}, args: ["--plugin-dir={{ dir }}"]}
  terminal:
    reportsStatus: true
    # It reports idle a second or two before it stops dropping Enter.
    slowStart: true
    ready: '(?m)^─+\n❯.*\n─+$'
    # While a menu is open, the last line lists its keys.
    busy: '(?i)\besc to (cancel|close|exit|go back)\b.*\z'
  # The id of a shell command or a monitor starts with b, and a subagent's with a.
  idleReport: '^b[0-9a-z]{8}$|^(\d+ (shell|monitor)s?(, )?)+ still running$'
  interruptKey: "\e"
  slashCommands:
    - {name: /compact, takesText: true}
    - {name: /clear}
    - {name: /context, closeKey: "\e"}
    - {name: /status, closeKey: "\e"}
    - {name: /usage, closeKey: "\e"}
  autoFallback:
    screen: '⏸ manual mode on.*\s*\z'
    mode: default
    message: >-
      Claude Code is not in auto mode, so edits and commands need approval; choose a `model` that has auto mode and check
      that no setting disables it, or set another `permissionMode`
  # Without `updatedInput`, the dialog of a question or a plan stays open.
  approvals: {hook: true, repeatsInput: true, questionTool: AskUserQuestion, fileTools: [Edit, Write]}
  blockers:
    - {pattern: '(?m)^\W*(Trust this (folder|repository)\?|Quick safety check:)', message: "it asks whether to trust the directory, which `trustWorkspace: true` settles"}
    - {pattern: '(?m)^\W*(Choose the text style|Security notes:\n(.*\n)+.*Press Enter to continue|Select login method)', message: it has not been through its first-run set-up}
    - {pattern: '(?m)^\W*Detected a custom API key in your environment', message: it asks whether to use ANTHROPIC_API_KEY}
    - {pattern: '(?m)^\W*(\d+ )?[Nn]ew MCP servers? found in this project', message: "it asks about the project's MCP servers"}
    - {pattern: '(?m)^\W*Allow external CLAUDE.md file imports\?', message: it asks about the imports in CLAUDE.md}
    - {pattern: '(?m)^\W*Settings Error', message: one of its settings files is not valid}
  sharesLogin: true
  session:
    new: {args: ["--session-id={{ session }}"]}
    resume: {args: ["--resume={{ session }}"]}
    folder: "{{ env.CLAUDE_CONFIG_DIR | default(env.HOME ~ '/.claude') }}"
    saved: "projects/*/{{ session }}.jsonl"
    rejected: No conversation found with session ID
    ownArgs: [--resume, -r, --continue, -c, --session-id, --fork-session, --from-pr]
    # `--model=default` would override the user's settings. The query loads no project that only the user has trusted.
    resetModel:
      query:
        args:
          [-p, --input-format=stream-json, --output-format=stream-json, --verbose, --safe-mode, --no-session-persistence,
          "--setting-sources=user{{ ',project,local' if trusted else '' }}"]
        input: ['{"type": "control_request", "request_id": "1", "request": {"subtype": "get_settings"}}']
        pointer: /response/response
      model: >-
        {% set project = {} if trusted or runner == 'headless'
        else merge(read_config(workdir ~ '/.claude/settings.json'), read_config(workdir ~ '/.claude/settings.local.json')) %}
        {% set configured = answer.effective.model | default('') %}
        {{ env.ANTHROPIC_MODEL | default(project.model) | default(configured if 'opusplan' in configured or '[' in configured else answer.applied.model) }}
      ownArgs: '^--(model|agent|setting-sources)(=|$)'
    compact: /compact
  events:
    names: [SessionStart, UserPromptSubmit, PreToolUse, PostToolUse, PostToolUseFailure, PermissionRequest, Stop, StopFailure]
    since: "2.1.141"
  metering:
    id: /message/id
    tokens:
      - /message/usage/input_tokens
      - /message/usage/output_tokens
      - /message/usage/cache_creation_input_tokens
      - /message/usage/cache_read_input_tokens
    # A forked subagent's file repeats its parent's last message.
    globalIds: true
    subagentFiles: subagents/**/*.jsonl
  # Only the status line's command gets the cost. This one replaces the user's, so it runs that one too.
  costReport:
    document: settings
    merge:
      statusLine:
        type: command
        command: |-
          {%- set sources = (' ' ~ args | join(' ')) | regex_replace('(?s)^.* --setting-sources[= ](\\S*).*$|^.*$', '$1') if '--setting-sources' in args | join(' ') else 'user,project,local' -%}
          {%- set state = namespace(line={}) -%}
          {%- for source, path in [('user', env.CLAUDE_CONFIG_DIR | default(env.HOME ~ '/.claude') ~ '/settings.json'),
            ('project', workdir ~ '/.claude/settings.json'), ('local', workdir ~ '/.claude/settings.local.json'),
            ('local', repository ~ '/.claude/settings.local.json')] if source in sources -%}
            {%- set state.line = merge(state.line, try_read_config(path).statusLine | default({})) -%}
          {%- endfor -%}
          {%- set own = merge(state.line, document.statusLine | default({})).command | default('') -%}
          {{ cost_command }} /cost/total_cost_usd /session_id {{ '| {\n' ~ own ~ '\n}' if own else '> /dev/null' }}
  headless:
    protocol: streamJson
    args: [-p, --input-format=stream-json, --output-format=stream-json, --verbose, --permission-prompt-tool=stdio]
    # It then reports idle only after its background subagents, and the turns that they trigger, have ended.
    env: {CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS: "1"}
    # With -p it never asks about the directory, so the project's settings and servers must be kept out. Its deny and ask
    # rules and its CLAUDE.md still apply. A rule's `/path` is relative to the file that has the rule.
    untrusted:
      args: [--setting-sources=user, "--add-dir={{ workdir }}"]
      env: {CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD: "1"}
      merge:
        settings:
          permissions:
            deny: >-
              {{ (read_config(workdir ~ '/.claude/settings.json').permissions | default({})).deny | default([]) | select('string')
              | map('regex_replace', '^(Read|Edit|Write)[(]/([^/])', '${1}(/' ~ workdir | replace('$', '$$') ~ '/${2}') | list }}
            ask: >-
              {{ (read_config(workdir ~ '/.claude/settings.json').permissions | default({})).ask | default([]) | select('string')
              | map('regex_replace', '^(Read|Edit|Write)[(]/([^/])', '${1}(/' ~ workdir | replace('$', '$$') ~ '/${2}') | list }}
    # Restrictions and instructions that cannot apply without the rest of the project's settings.
    projectFiles:
      - .claude/settings.json#/hooks/PreToolUse
      - .claude/settings.json#/hooks/PermissionRequest
      - .claude/settings.json#/sandbox
      - .claude/settings.json#/permissions/disableAutoMode
      - .claude/settings.json#/permissions/disableBypassPermissionsMode
      - .claude/settings.local.json#/hooks/PreToolUse
      - .claude/settings.local.json#/hooks/PermissionRequest
      - .claude/settings.local.json#/sandbox
      - .claude/settings.local.json#/permissions/deny/0
      - .claude/settings.local.json#/permissions/ask/0
      - CLAUDE.local.md
      - ../CLAUDE.md
      - ../.claude/CLAUDE.md
      - ../.claude/rules
