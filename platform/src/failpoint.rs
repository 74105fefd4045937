//! Fail points, with which tests crash the controller between two steps. A release build has none.
//!
//! The file `crash-before-STEP` or `crash-after-STEP` in the state directory arms one. It fires once, and removes the
//! file.

use crate::home::Home;

pub fn before(home: &Home, step: &str) {
    crash_if_armed(home, "before", step);
}

pub fn after(home: &Home, step: &str) {
    crash_if_armed(home, "after", step);
}

#[cfg(debug_assertions)]
fn crash_if_armed(home: &Home, side: &str, step: &str) {
    if std::fs::remove_file(home.path().join(format!("crash-{side}-{step}"))).is_ok() {
        crate::sys::find_process(std::process::id()).into_iter().for_each(crate::sys::os::kill_process);
    }
}

#[cfg(not(debug_assertions))]
fn crash_if_armed(_home: &Home, _side: &str, _step: &str) {}
