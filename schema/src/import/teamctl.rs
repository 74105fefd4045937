//! teamctl's `.team` directory, format 2. Its relative paths resolve against that directory.

use std::collections::BTreeMap;
use std::path::Path;

use castctl_conventions::canonicalize;
use serde_json::{Map, Value, json};

use super::{Fields, Imported, convert_name};
use crate::{Kind, PermissionMode, builtin, input};

const COMPOSE_FILE_NAME: &str = "team-compose.yaml";

struct Project<'a> {
    root: &'a Path,
    group: String,
    stop_grace_seconds: Value,
    runtimes: &'a BTreeMap<String, Value>,
    imported: &'a mut Imported,
}

/// `directory` is the `.team` directory, its parent, or the compose file.
pub fn teamctl(directory: &Path) -> Result<Imported, String> {
    let directory = canonicalize(directory).map_err(|error| format!("cannot read {}: {error}", directory.display()))?;
    let found = directory
        .ancestors()
        .flat_map(|ancestor| [ancestor.to_owned(), ancestor.join(".team")])
        .find(|root| root.join(COMPOSE_FILE_NAME).is_file());
    let root =
        found.ok_or_else(|| format!("there is no .team/{COMPOSE_FILE_NAME} in or above {}", directory.display()))?;
    let (mut compose, mut imported) = (Fields::read(&root.join(COMPOSE_FILE_NAME))?, Imported::default());
    let version = compose.take("version").to_string();
    if !version.trim_matches('"').starts_with('2') {
        return Err(format!("{COMPOSE_FILE_NAME} has version {version}, and only version 2 can be imported"));
    }
    let mut supervisor = Fields::new("supervisor", compose.take("supervisor"));
    let mut budget = Fields::new("budget", compose.take("budget"));
    let (stop_grace_seconds, total_limit, project_limits) = (
        supervisor.take("drain_timeout_secs"),
        budget.take("daily_usd_limit"),
        budget.take_map("per_project_usd_limit"),
    );
    let (runtimes, projects) = (import_runtimes(&root, &mut imported)?, compose.take_list("projects"));
    if projects.len() > 1 && !total_limit.is_null() {
        imported
            .notes
            .push("budget: `daily_usd_limit` covered all projects, and is shared equally among the Groups".into());
    }
    let limit_per_project = total_limit.as_f64().map(|usd| usd / f64::from(u32::try_from(projects.len()).unwrap_or(1)));
    for entry in &projects {
        let mut file = Fields::read(&root.join(entry["file"].as_str().ok_or("a project has no `file`")?))?;
        let mut header = Fields::new(format!("{}: project", file.location), file.take("project"));
        let id = header.take_string("id").ok_or_else(|| format!("{} has no `id`", header.location))?;
        let (mut managers, workers) = (file.take_map("managers"), file.take_map("workers"));
        let daily_limit =
            project_limits.get(&id).and_then(Value::as_f64).into_iter().chain(limit_per_project).reduce(f64::min);
        let workspace = path_clean::clean(root.join(header.take_string("cwd").unwrap_or_default()));
        let (bot_owner, telegram) = import_telegram(&root, &id, &mut managers, &mut imported).unzip();
        let group = json!({"workspace": workspace, "telegram": telegram, "foreman": bot_owner.as_ref().or(managers.keys().next()).map(|id| convert_name(id)), "budget": daily_limit.map(|usd| json!({"dailyUsd": usd}))});
        imported.add_manifest(Kind::Group, "", &convert_name(&id), group);
        let mut project = Project {
            root: &root,
            group: convert_name(&id),
            stop_grace_seconds: stop_grace_seconds.clone(),
            runtimes: &runtimes,
            imported: &mut imported,
        };
        for (runtime, spec) in &runtimes {
            project.imported.add_manifest(Kind::Runtime, &project.group, runtime, spec.clone());
        }
        managers.into_iter().chain(workers).for_each(|(id, agent)| project.import_agent(&id, agent));
        imported.report_unused_fields(header, &[]);
        imported.report_unused_fields(file, &["version"]);
    }
    for fields in [supervisor, budget, compose] {
        imported.report_unused_fields(fields, &[]);
    }
    Ok(imported)
}

/// The ids in the variable `name`, which teamctl keeps in `.team/.env`.
fn read_chat_ids(root: &Path, name: &str) -> Vec<i64> {
    let file = input::read_file(&root.join(".env"), 1 << 20).unwrap_or_default();
    let assignments = file.lines().rev().filter_map(|line| line.trim().trim_start_matches("export ").split_once('='));
    let in_file = assignments.filter(|(variable, _)| variable.trim() == name).map(|(_, value)| value.to_owned());
    let value = std::env::var(name).into_iter().chain(in_file).next().unwrap_or_default();
    let list = value.split('#').next().unwrap_or_default();
    list.split([',', ' ', '"', '\'']).filter_map(|id| id.parse().ok()).collect()
}

/// The first of `managers` that has a bot, and the Group's `telegram` for that. It takes their `interfaces`.
fn import_telegram(
    root: &Path,
    project: &str,
    managers: &mut Map<String, Value>,
    imported: &mut Imported,
) -> Option<(String, Value)> {
    let mut found = None;
    for (id, manager) in managers {
        let location = format!("{}:{id}", convert_name(project));
        let interfaces = manager.as_object_mut().and_then(|fields| fields.shift_remove("interfaces"));
        let mut interfaces = Fields::new(format!("{location}: interfaces"), interfaces.unwrap_or_default());
        let mut bot = Fields::new(format!("{location}: telegram"), interfaces.take("telegram"));
        if let Some(token_variable) = bot.take_string("bot_token_env") {
            let ids_variable = bot.take_string("chat_ids_env").unwrap_or_default();
            // The id of a private chat is that of its user.
            let (users, chats): (Vec<_>, Vec<_>) =
                read_chat_ids(root, &ids_variable).into_iter().partition(|id| *id > 0);
            imported.notes.push(if found.is_some() {
                format!("{location}: its bot is left out, since a Group has one; write `@{} TEXT`", convert_name(id))
            } else if users.is_empty() {
                format!("{location}: its bot is left out, since ${ids_variable} has no user's id; run `castctl setup --telegram`")
            } else {
                let mut telegram = json!({"token": {"fromEnv": token_variable}, "allowedUsers": users});
                if !chats.is_empty() {
                    telegram["groupChats"] = json!(chats);
                }
                found = Some((id.clone(), telegram));
                format!("{location}: set ${token_variable} in the shell that applies, and stop teamctl's bot first")
            });
        }
        imported.report_unused_fields(bot, &[]);
        imported.report_unused_fields(interfaces, &[]);
    }
    found
}

fn convert_runtime_name(id: &str) -> String {
    if id == "claude-code" { "claude".into() } else { convert_name(id) }
}

fn import_runtimes(root: &Path, imported: &mut Imported) -> Result<BTreeMap<String, Value>, String> {
    let mut runtimes = BTreeMap::new();
    let files = root.join("runtimes").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    for path in files.filter(|path| path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml"))
    {
        let (mut file, id) =
            (Fields::read(&path)?, convert_runtime_name(&path.file_stem().unwrap_or_default().to_string_lossy()));
        let (raw_env, mut secrets) = (file.take_map("env"), Map::new());
        let mut env = imported.import_variables(&file.location, raw_env, &mut secrets);
        env.retain(|name, _| !secrets.contains_key(name));
        let extends = builtin::get(&id).map(|_| &id);
        let spec = json!({"extends": extends, "binary": file.take_string("binary"), "defaultModel": file.take_string("default_model"), "env": env, "passEnv": secrets.keys().collect::<Vec<_>>()});
        imported.notes.extend(extends.is_none().then(|| {
            format!(
                "{}: teamctl has no flags for this CLI; add its `model`, `mcp` and `terminal` fields",
                file.location
            )
        }));
        imported.report_unused_fields(file, &["supports_mcp", "session_resume"]);
        runtimes.insert(id, spec);
    }
    Ok(runtimes)
}

impl Project<'_> {
    fn resolve_paths(&self, paths: Vec<Value>, field: Option<&str>) -> Value {
        let absolute = paths.into_iter().filter_map(|path| Some(path_clean::clean(self.root.join(path.as_str()?))));
        absolute.map(|path| field.map_or(json!(path), |field| json!({field: path}))).collect()
    }

    fn import_agent(&mut self, id: &str, agent: Value) {
        let mut agent = Fields::new(format!("{}:{id}", self.group), agent);
        let (location, mut secrets, mut servers) = (agent.location.clone(), Map::new(), Map::new());
        for (server, definition) in agent.take_map("mcps") {
            let mut fields = Fields::new(format!("{location}: {server}"), definition);
            let (env, args) = (fields.take_map("env"), fields.take_list("args"));
            let (env, args) = (
                self.imported.import_variables(&fields.location, env, &mut secrets),
                self.imported.import_arguments(&fields.location, &args),
            );
            servers.insert(server, json!({"command": fields.take_string("command"), "args": args, "env": env}));
            self.imported.report_unused_fields(fields, &[]);
        }
        let import_hook = |hook: Value| {
            let program = self.root.join(hook["command"].as_str().unwrap_or_default());
            let mut imported =
                json!({"event": hook["event"], "command": shlex::try_quote(&program.to_string_lossy()).ok()});
            hook["matcher"].as_str().inspect(|matcher| imported["matcher"] = json!(matcher));
            imported
        };
        // In teamctl an empty `can_dm` allows every actor, whereas an empty `canMessage` allows none.
        let peers: Vec<_> = agent.take_list("can_dm").iter().filter_map(Value::as_str).map(convert_name).collect();
        let runtime = convert_runtime_name(&agent.take_string("runtime").unwrap_or("claude-code".into()));
        let default_model =
            self.runtimes.get(&runtime).and_then(|spec| spec["defaultModel"].as_str()).map(String::from);
        let mut spec = json!({
            "runtime": runtime,
            "model": agent.take_string("model").or(default_model),
            "effort": agent.take_string("effort"),
            "roleFiles": self.resolve_paths(agent.take_list("role_prompt"), None),
            "reportsTo": agent.take_string("reports_to").map(|id| convert_name(&id)),
            "canMessage": (!peers.is_empty()).then_some(peers),
            "hooks": agent.take_list("hooks").into_iter().map(import_hook).collect::<Value>(),
            "subagents": self.resolve_paths(agent.take_list("subagents"), Some("file")),
            "skills": self.resolve_paths(agent.take_list("skills"), Some("path")),
            "mcpServers": servers,
            "secretEnv": secrets,
            "stopGraceSeconds": self.stop_grace_seconds,
        });
        let mode = match agent.take_string("permission_mode").as_deref() {
            None | Some("auto") => PermissionMode::Auto,
            Some("plan") => PermissionMode::Plan,
            Some("bypassPermissions") => PermissionMode::BypassPermissions,
            Some("attended") => PermissionMode::Attended,
            Some(other) => {
                self.imported.notes.push(format!("{location}: permission mode `{other}` became `attended`"));
                PermissionMode::Attended
            }
        };
        self.imported.set_permission_mode(&location, &mut spec, mode);
        self.imported.add_manifest(Kind::Actor, &self.group, &convert_name(id), spec);
        self.imported.report_unused_fields(agent, &[]);
    }
}
