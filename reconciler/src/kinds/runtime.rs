//! Runtimes. Their status is observed when it is read, so the controller does no work for them.

use castctl_api::environment::Environment;
use castctl_schema::RuntimeSpec;
use castctl_schema::status::{RuntimeStatus, Status};
use jiff::Timestamp;

use crate::host::context::HostContext;
use crate::host::program;
use crate::model::program::Program;

/// Finds the Runtime's CLI and its version, with the variables that `environment` gives it.
pub async fn observe_runtime(host: &HostContext, spec: &RuntimeSpec, environment: &Environment) -> Program {
    let env = environment.for_runtime(spec);
    let located = program::locate(&host.home, spec, &[], &env, &mut Vec::new());
    Box::pin(program::identify_version(host, located, spec, &env)).await
}

/// `program` is none for a Runtime that cannot be resolved.
pub fn build_runtime_status(generation: u64, program: Option<Program>, now: Timestamp) -> Status {
    let mut status = Status { observed_generation: generation, ..Status::default() };
    status.conditions.extend(program.as_ref().map(Program::condition));
    if let Some(Program::Found { path, version }) = program {
        status.runtime = Some(RuntimeStatus { path, version });
    }
    status.set_transition_times(&Status::default(), now);
    status
}
