//! The error of every API operation.

use std::{fmt, io};

use castctl_schema::diagnostic::ObjectDiagnostic;
use serde::{Deserialize, Serialize};

/// What a program branches on, for example to choose an HTTP status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ErrorKind {
    NotFound,
    /// A name matches objects in several Groups.
    Ambiguous,
    Invalid,
    /// Admission rejected the manifests. It has every finding, warnings included.
    InvalidObjects(Vec<ObjectDiagnostic>),
    Forbidden,
    /// The request is valid, and the current state does not allow it.
    Conflict,
    RateLimited,
    /// The request must be sent again with the values of these environment variables.
    MissingVariables(Vec<String>),
    /// This backend does not have the operation.
    Unsupported,
    /// The controller, the API server or an actor cannot serve the request now.
    Unavailable,
    Timeout,
    Internal,
    /// The peer did not state a kind that this build knows.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// For a person: the cause, and the remedy if there is one.
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::new(ErrorKind::Internal, error)
    }
}

/// Builds an [`Error`] from a unit variant of [`ErrorKind`] and format arguments.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an [`Error`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        match $condition {
            true => {}
            false => return Err($crate::error!($($error)+)),
        }
    };
}
