//! All code that depends on the operating system. No other crate calls an API of Unix or Windows.
//!
//! [`home`] locates the state directory, and [`files`] writes private files. [`sys`] finds, starts and ends processes.
//! [`ipc`] frames messages on a socket, and [`holder`] and [`controller`] start and reach those two processes.
//! [`http`] serves TCP connections, and [`screen`] emulates a terminal.

pub mod browser;
pub mod caller;
pub mod connector;
pub mod controller;
pub mod env;
pub mod executable;
pub mod executor;
pub mod failpoint;
pub mod files;
pub mod holder;
pub mod holder_spawner;
pub mod home;
pub mod http;
pub mod http_client;
pub mod ipc;
pub mod screen;
pub mod service;
pub mod signal;
pub mod supervisor;
pub mod sys;
pub mod terminal;
pub mod web_token;

/// Chooses the cryptography that HTTPS clients use. Call it before creating one.
#[expect(deprecated, reason = "ring is kube-rs's default, and lacks only post-quantum key exchange")]
pub fn install_tls_provider() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}
