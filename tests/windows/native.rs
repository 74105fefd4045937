//! What Wine cannot show.

use std::fs::{self, File};
use std::process::Command;

use castctl_platform::files::{WriteMode, replace_link, replace_private};

use crate::build_actor;
use crate::sandbox::Sandbox;

#[track_caller]
fn run_tool(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[test]
fn only_the_owner_has_access_to_the_state_directory() {
    let sandbox = Sandbox::new();
    sandbox.apply_team(&[("ann", build_actor(&[]))]);
    for path in [sandbox.state.clone(), sandbox.state.join("state.db"), sandbox.state.join("digest.key")] {
        let acl = run_tool("icacls", &[path.to_str().unwrap()]).to_lowercase();
        let entries: Vec<_> = acl.lines().filter(|line| line.contains(":(")).collect();
        assert!(matches!(entries[..], [entry] if entry.contains(run_tool("whoami", &[]).trim())), "{acl}");
    }
}

#[test]
fn a_file_is_replaced_while_it_is_open() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("file");
    fs::write(&path, "old").unwrap();
    let reader = File::open(&path).unwrap();
    replace_private(&path, b"new", WriteMode::Durable).unwrap();
    assert_eq!([std::io::read_to_string(reader).unwrap(), fs::read_to_string(path).unwrap()], ["old", "new"]);
}

#[test]
fn removing_a_launch_directory_keeps_what_it_links_to() {
    let directory = tempfile::tempdir().unwrap();
    let [target, launch] = ["target", "launch"].map(|name| directory.path().join(name));
    fs::create_dir(&target).unwrap();
    replace_link(&target, &launch.join("link")).unwrap();
    fs::write(launch.join(r"link\file"), "kept").unwrap();
    fs::remove_dir_all(launch).unwrap();
    assert_eq!(fs::read_to_string(target.join("file")).unwrap(), "kept");
}

#[test]
fn task_scheduler_accepts_the_service() {
    let sandbox = Sandbox::new();
    sandbox.run_ok("controller service --install");
    let (name, path) = (format!("castctl-test-{}", std::process::id()), sandbox.state.join("task.xml"));
    run_tool("schtasks", &["/Create", "/TN", &name, "/XML", path.to_str().unwrap()]);
    let registered = Command::new("schtasks").args(["/Query", "/TN", &name, "/XML"]).output();
    run_tool("schtasks", &["/Delete", "/F", "/TN", &name]);
    assert!(String::from_utf8_lossy(&registered.unwrap().stdout).contains("controller run --home"));
}
