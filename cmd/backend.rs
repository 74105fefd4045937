//! Chooses the backend from the global flags. No verb knows which one it has.

use std::path::PathBuf;
use std::sync::Arc;

use castctl_api::backend::Backend;
use castctl_client::Client;
use castctl_reconciler::cluster::{ClusterBackend, Target};
use castctl_reconciler::service::LocalBackend;

#[derive(Default, clap::Args)]
pub struct GlobalFlags {
    /// The Group to work in
    #[arg(short, long, global = true, value_name = "GROUP", help_heading = "Global options")]
    pub namespace: Option<String>,
    /// The state directory [default: $CASTCTL_HOME, else ~/.local/state/castctl or %LOCALAPPDATA%\castctl]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    pub home: Option<PathBuf>,
    /// Work on the Kubernetes cluster of this kubeconfig, and not on this machine
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    pub kubeconfig: Option<PathBuf>,
    /// Work on the Kubernetes cluster of this context, and not on this machine
    #[arg(long, global = true, value_name = "NAME", help_heading = "Global options")]
    pub context: Option<String>,
}

impl GlobalFlags {
    /// The cluster that the flags name, if any.
    pub fn to_target(&self) -> Option<Target> {
        let target = Target { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() };
        (target.kubeconfig.is_some() || target.context.is_some()).then_some(target)
    }
}

/// It opens neither the store nor a connection.
impl From<GlobalFlags> for Client {
    fn from(flags: GlobalFlags) -> Self {
        let local = LocalBackend::new(flags.home.clone());
        let backend: Arc<dyn Backend> = match flags.to_target() {
            Some(target) => Arc::new(ClusterBackend::new(target, flags.namespace.clone(), local)),
            None => Arc::new(local),
        };
        Self::new(backend, flags.namespace)
    }
}
