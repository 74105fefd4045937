//! Whether an actor has processes.

use castctl_api::holder::{Phase, Response, Run};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum ProcessState {
    /// The first observation is in progress.
    #[default]
    Unobserved,
    Unknown(String),
    Absent,
    /// Its holder is gone, and processes that it started are not.
    Orphaned,
    /// Its holder responds, with its current or last run.
    Supervised(Option<Box<Run>>),
}

impl ProcessState {
    pub fn run(&self) -> Option<&Run> {
        if let Self::Supervised(run) = self { run.as_deref() } else { None }
    }

    /// The run, unless it has exited.
    pub fn alive(&self) -> Option<&Run> {
        self.run().filter(|run| !matches!(run.phase, Phase::Exited(_)))
    }

    pub fn from_response(response: Response) -> Self {
        match response {
            Response::State(state) if state.is_compatible() => Self::Supervised(state.run.map(Box::new)),
            _ => Self::Unknown("its holder requires a newer version of the protocol; upgrade castctl".into()),
        }
    }
}
