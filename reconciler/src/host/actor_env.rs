//! The variables of an actor's processes: its agent, its worktree's setup, `exec` and the check of its merge.

use std::path::{Path, PathBuf};

use castctl_api::environment::{EnvVars, Environment};
use castctl_platform::home::Home;
use castctl_schema::Isolation;
use castctl_schema::mask::{contains_secret, looks_secret};
use castctl_schema::resolve::Actor;
use castctl_schema::status::{Reason, StatusError};

use super::{ports, secrets, ssh_agent};

/// A shorter value would blank out ordinary words in a log.
const MIN_REDACTED_BYTES: usize = 6;
/// The first port of a worktree's range, and the size of the range.
pub const PORT_VARIABLES: [&str; 2] = ["CASTCTL_PORT", "CASTCTL_PORT_COUNT"];

pub struct ActorEnv {
    pub values: EnvVars,
    secrets: EnvVars,
}

impl ActorEnv {
    /// What must not be shown of these variables and of `others`.
    pub fn list_secret_values<'a>(&'a self, others: impl Iterator<Item = (&'a String, &'a String)>) -> Vec<String> {
        let suspect =
            self.values.iter().chain(others).filter(|(name, value)| looks_secret(name) || contains_secret(value));
        // A terminal shows a value of several lines one line at a time.
        let lines = suspect.chain(self.secrets.iter()).flat_map(|(_, value)| value.lines()).map(str::trim);
        lines.filter(|line| line.len() >= MIN_REDACTED_BYTES).map(Into::into).collect()
    }
}

pub struct EnvBuilder<'a> {
    pub home: &'a Home,
    pub actor: &'a Actor,
    pub environment: &'a Environment,
    /// Empty for another process than the agent.
    pub launch_id: &'a str,
    /// The file that holds the port range.
    pub port_record: PathBuf,
}

impl<'a> EnvBuilder<'a> {
    /// For a command in the actor's own directory.
    pub fn new(home: &'a Home, actor: &'a Actor, environment: &'a Environment) -> Self {
        Self { home, actor, environment, launch_id: "", port_record: home.actor(&actor.key).port() }
    }

    /// The variables that the actor's own `env` may replace.
    fn build_defaults(&self) -> Result<EnvVars, StatusError> {
        let Self { home, actor, environment, .. } = self;
        let mut defaults: EnvVars = [("TERM", "xterm-256color"), ("COLORTERM", "truecolor")]
            .map(|(name, value)| (name.into(), value.into()))
            .into_iter()
            .collect();
        let ssh_socket = environment.get(ssh_agent::VARIABLE);
        let ssh_link = ssh_socket.and_then(|socket| ssh_agent::prepare_link(home, &actor.key.namespace, socket));
        defaults.extend(ssh_link.map(|link| (ssh_agent::VARIABLE.into(), link.to_string_lossy().into_owned())));
        if actor.launch.isolation == Isolation::Worktree {
            let port = ports::allocate_range(home, &self.port_record).map_err(|error| {
                StatusError::new(Reason::WorktreeFailed, format!("cannot allocate its ports: {error}"))
            })?;
            defaults.extend(
                PORT_VARIABLES.map(String::from).into_iter().zip([port, ports::RANGE_SIZE].map(|it| it.to_string())),
            );
        }
        Ok(defaults)
    }

    /// `secrets` are those that came from commands. `add_runtime_env` gets the variables so far, and the actor's own.
    pub fn build(
        &self,
        mut secrets: EnvVars,
        add_runtime_env: impl FnOnce(&mut EnvVars, &EnvVars),
    ) -> Result<ActorEnv, StatusError> {
        let Self { home, actor, environment, launch_id, .. } = *self;
        for (name, source) in &actor.launch.secret_env {
            secrets.extend(secrets::read_static_secret(name, source, environment)?.map(|value| (name.clone(), value)));
        }
        let identity = [
            ("CASTCTL_HOME", &*home.path().to_string_lossy()),
            ("CASTCTL_GROUP", &actor.key.namespace),
            ("CASTCTL_ACTOR", &actor.key.name),
            ("CASTCTL_LAUNCH", launch_id),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let to_pairs = |vars: &EnvVars| std::collections::BTreeMap::clone(vars).into_iter();
        let (defaults, mut values) = (self.build_defaults()?, environment.for_actor(actor));
        let own = environment
            .expand_own(actor, &to_pairs(&defaults).chain(to_pairs(&secrets)).chain(identity.clone()).collect())?;
        values.extend(to_pairs(&defaults).chain(to_pairs(&own)));
        add_runtime_env(&mut values, &own);
        values.extend(to_pairs(&secrets));
        let own_directory = home.executable().parent().map(Path::to_string_lossy).unwrap_or_default().into_owned();
        let path = [own_directory]
            .into_iter()
            .chain(values.remove("PATH"))
            .collect::<Vec<_>>()
            .join(castctl_conventions::SEARCH_PATH_SEPARATOR);
        values.extend(identity.into_iter().chain([("PATH".into(), path)]));
        Ok(ActorEnv { values, secrets })
    }

    /// The variables without those that the Runtime adds for its CLI. `fromCommand` secrets run in `workdir`.
    pub async fn build_for_command(&self, workdir: &Path) -> Result<ActorEnv, StatusError> {
        self.build(secrets::run_secret_commands(self.actor, self.environment, workdir).await?, |_, _| ())
    }
}
