//! Actors. [`plan`] decides, [`observe`] reads the machine, and `execute` changes it. `reconciler` keeps their state in
//! the controller, and does all its I/O through an `executor`.

mod execute;
pub(crate) mod executor;
mod file_watcher;
pub(crate) mod host_executor;
pub(crate) mod load;
pub mod observe;
pub mod plan;
pub(crate) mod reconciler;
