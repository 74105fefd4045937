//! Gives each worktree a range of ports that no other has.
//!
//! The owner's record holds the first port. A link with that name points back to the record, so a range is free again
//! once its record is removed.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::{fs, io};

use castctl_platform::files::{create_private, follow_reference, lock_directory, replace_reference, write_private};
use castctl_platform::home::Home;

pub const RANGE_SIZE: u16 = 10;
/// The ranges end below 32768, where the ephemeral ports of Linux begin.
const FIRST_PORT: u16 = 20_000;
const RANGE_COUNT: u16 = 1200;

fn read_record(path: &Path) -> Option<u16> {
    fs::read_to_string(path).ok()?.parse().ok()
}

/// The first port of the range of `record`. It is the same in each call.
pub fn allocate_range(home: &Home, record: &Path) -> io::Result<u16> {
    create_private(&home.ports())?;
    let _lock = lock_directory(&home.ports())?;
    if let Some(port) = read_record(record) {
        return Ok(port);
    }
    // The search starts at a hash, so that other state directories are unlikely to choose the same range.
    let [low, high, ..] = *blake3::hash(record.as_os_str().as_encoded_bytes()).as_bytes();
    let start = u16::from_le_bytes([low, high]) % RANGE_COUNT;
    let get_link = |port: u16| home.ports().join(port.to_string());
    let is_free = |first: &u16| {
        let is_in_use = |port| {
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err_and(|it| it.kind() == io::ErrorKind::AddrInUse)
        };
        read_record(&follow_reference(&get_link(*first))) != Some(*first)
            && !(*first..first + RANGE_SIZE).any(is_in_use)
    };
    let port = (start..RANGE_COUNT).chain(0..start).map(|index| FIRST_PORT + index * RANGE_SIZE).find(is_free);
    let port = port.ok_or_else(|| {
        io::Error::other(format!(
            "all {RANGE_COUNT} port ranges are taken; `delete --purge` frees those of deleted actors"
        ))
    })?;
    replace_reference(record, &get_link(port))?;
    write_private(record, port.to_string().as_bytes()).map(|()| port)
}
