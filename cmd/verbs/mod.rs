//! One file for each verb. Each has its `Args`, and a `run` that calls the client and prints the result.
#![allow(clippy::unused_async, reason = "every `run` has the same signature")]

use std::process::ExitCode;

use castctl_client::Client;

use crate::backend::GlobalFlags;

pub type Outcome = anyhow::Result<ExitCode>;

pub const SUCCESS: Outcome = Ok(ExitCode::SUCCESS);

mod activity;
mod answer;
mod apply;
mod approve;
mod attach;
mod browser;
mod budget;
mod completion;
mod connector;
mod controller;
mod crds;
mod delete;
mod demo;
mod deny;
mod describe;
mod diff;
mod doctor;
mod events;
mod exec;
mod explain;
mod get;
mod history;
mod import;
mod inbox;
mod init;
mod logs;
mod mcp;
mod merge;
mod messages;
mod nodes;
mod notes;
mod render;
mod restart;
mod resume;
mod rollback;
mod scale;
mod schema;
mod send;
mod setup;
mod slash;
mod sources;
mod status;
mod suspend;
mod sync;
mod task;
mod validate;
mod wait;
mod web;

macro_rules! verbs {
    ($($(#[$about:meta])* $variant:ident: $module:ident,)*) => {
        // Deferred, so that a command builds the flags of one verb only.
        #[derive(clap::Subcommand)]
        #[command(defer = true)]
        pub enum Verb {
            $($(#[$about])* $variant($module::Args),)*
        }

        impl Verb {
            pub async fn run(self, flags: GlobalFlags) -> Outcome {
                // The process ends next, so closing the store would only cost time.
                match self {
                    $(Self::$variant(args) => Box::pin($module::run(args, Box::leak(Box::new(flags.into())))).await,)*
                }
            }
        }
    };
}

verbs! {
    /// Write a team.yaml with a lead, developers and a reviewer for the agent CLIs on this machine, and a schema for
    /// your editor
    Init: init,
    /// Start a team of simulated agents, and pass Tasks through it. It needs no agent CLI and no key
    Demo: demo,
    /// Check manifests, offline. Exits 0 if they are valid and 1 if not
    Validate: validate,
    /// Show what `apply` would change, in the store and on the machine. Exits 0 if nothing, 1 if something, 2 on an
    /// error
    Diff: diff,
    /// Store manifests, all of them or none, and have the controller reconcile them
    Apply: apply,
    /// Delete objects, and return when their processes are gone. Conversations and mail are kept
    Delete: delete,
    /// Show what each actor is doing, and what needs you. Exits 0 if nothing does, 1 if something does, 2 on an error
    Status: status,
    /// Create, complete, cancel or retry a Task. `get tasks` lists them
    Task: task,
    /// Request, read, approve or reject the merge of an actor's branch. `get merges` lists them
    Merge: merge,
    /// Let an agent do what it has asked for, or approve its merge
    Approve: approve,
    /// Refuse an agent's request
    Deny: deny,
    /// Answer an agent's question
    Answer: answer,
    /// List the turns and tool calls of the last hour, with their durations
    Activity: activity,
    /// Serve the dashboard and the HTTP API, and open the dashboard in a browser
    Web: web,
    /// List objects and their status, in all Groups unless -n is given
    Get: get,
    /// Show all that is known about an object, and what to do next
    Describe: describe,
    /// List events, oldest first
    Events: events,
    /// Wait until objects meet a condition, or are gone
    Wait: wait,
    /// Print an actor's output as plain text, without its secrets
    Logs: logs,
    /// Use an actor's terminal. Ctrl-] leaves it running
    Attach: attach,
    /// Type one of the CLI's own slash commands at an idle actor's prompt, and print the screen that results
    Slash: slash,
    /// Run a command in an actor's directory, with its variables and secrets
    Exec: exec,
    /// Restart actors, each after its current turn
    Restart: restart,
    /// Set the number of an ActorSet's actors. One that is busy is removed once it is idle
    Scale: scale,
    /// Stop actors after their current turn, until `resume`. `apply` and `sync` leave them suspended
    Suspend: suspend,
    /// Start the actors that `suspend` has stopped, in their conversations
    Resume: resume,
    /// Send a message: as the user, or inside an actor as that actor
    Send: send,
    /// Print your unread messages and mark them read: the user's, or inside an actor that actor's
    Inbox: inbox,
    /// List messages, and whether each was delivered, read and answered. Inside an actor, only its own
    Messages: messages,
    /// Read and write a Group's shared notes
    Notes: notes,
    /// Serve the mailbox over MCP on standard input and output. Outside an actor it offers no tools
    Mcp: mcp,
    /// Print the address at which a remote executor reaches an external actor's mailbox. It holds a secret
    Connector: connector,
    /// Sign in to the browser through which an external actor gets its messages
    Browser: browser,
    /// Show what each actor has spent in a day, against its Group's budget
    Budget: budget,
    /// Follow a Git repository or a directory: apply it now and at each change, and prune what it no longer holds.
    ///
    /// Whoever can push to it can run commands on this machine.
    Sync: sync,
    /// List the sources that `sync` has registered, or suspend, resume or remove one
    Sources: sources,
    /// List a Group's revisions, or show the difference between two
    History: history,
    /// Restore a Group to an earlier revision, role text included. Actors return to their conversations
    Rollback: rollback,
    /// Print self-contained manifests: with namespaces, no relative paths, and the text of the files that they name
    Render: render,
    /// Print manifests for a team of another tool, and name what has no equivalent
    Import: import,
    /// Check every runtime: where it is, its version, login and MCP entry. Exits 1 if one that actors use needs a fix
    Doctor: doctor,
    /// Prepare the runtimes without a launch: install managed runtimes, and repair MCP entries. Or connect a Telegram
    /// bot
    Setup: setup,
    /// Start, stop or inspect the controller. A command that changes objects starts it when needed
    Controller: controller,
    /// List the nodes of a cluster, or remove one that is gone
    Nodes: nodes,
    /// Print what a Kubernetes cluster needs: the CustomResourceDefinitions, and the roles of a node and of a person
    Crds: crds,
    /// Print the JSON Schema of manifests, for editors and other validators
    Schema: schema,
    /// Describe a kind or one of its fields
    Explain: explain,
    /// Print a completion script for a shell
    Completion: completion,
}
