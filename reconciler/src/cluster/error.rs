//! The errors of requests to the API server.

use castctl_api::ErrorKind;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig: {0}")]
    Config(String),
    /// The API server refused, with this HTTP status.
    #[error("{1}")]
    Refused(u16, String),
    #[error("cannot reach the API server: {0}")]
    Unreachable(String),
    /// The state of the cluster does not allow it.
    #[error("{0}")]
    Conflict(String),
    #[error("the controller did not take the cluster's changes: {0}")]
    Controller(castctl_api::Error),
    #[error(transparent)]
    Store(#[from] crate::store::Error),
}

impl Error {
    /// Someone else wrote or removed the object first.
    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Refused(404 | 409, _))
    }
}

impl From<Error> for castctl_api::Error {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Refused(401 | 403, _) => ErrorKind::Forbidden,
            Error::Refused(404, _) => ErrorKind::NotFound,
            Error::Refused(409, _) | Error::Conflict(_) => ErrorKind::Conflict,
            Error::Refused(429, _) => ErrorKind::RateLimited,
            Error::Refused(500.., _) | Error::Unreachable(_) | Error::Controller(_) => ErrorKind::Unavailable,
            Error::Refused(..) | Error::Config(_) => ErrorKind::Invalid,
            Error::Store(_) => ErrorKind::Internal,
        };
        Self::new(kind, error)
    }
}

pub type Result<T> = std::result::Result<T, Error>;
