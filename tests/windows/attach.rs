//! `attach` on a console.

use std::time::Duration;

use castctl_api::holder::{ExitReason, Size};
use castctl_platform::sys::{ProcessTree, Pty, Streams};

use crate::build_actor;
use crate::sandbox::Sandbox;

async fn read_until(pty: &Pty, expected: &str) {
    let (mut output, mut buffer) = (Vec::new(), [0; 4096]);
    while !String::from_utf8_lossy(&output).contains(expected) {
        let length = pty.read(&mut buffer).await.unwrap();
        output.extend(&buffer[..length]);
    }
}

#[test]
fn attach_passes_keys_and_detaches_on_a_console() {
    let sandbox = Sandbox::new();
    sandbox.apply_team(&[("ann", build_actor(&[]))]);
    let attach = async {
        let (pty, command) = (Pty::open(Size::default()).unwrap(), sandbox.build_command(&["attach", "ann"]));
        let tree = ProcessTree::spawn(command, std::process::id().into(), Streams::Terminal(&pty), None).unwrap();
        read_until(&pty, "fake>").await;
        pty.write_all(b"typed\r").await.unwrap();
        read_until(&pty, "thinking").await;
        pty.write_all(b"\x1d").await.unwrap();
        read_until(&pty, "Detached").await;
        tree.wait_for_root().await;
        tree.exit_reason()
    };
    let result =
        castctl_platform::executor::block_on(async { tokio::time::timeout(Duration::from_mins(1), attach).await });
    assert_eq!(result.unwrap().unwrap(), Some(ExitReason::Code(0)));
    assert_eq!(sandbox.list_events("ann", "line"), ["typed"]);
}
