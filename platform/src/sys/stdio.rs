//! The standard streams of this process and of its children.

use std::io;

pub use tokio::process::{ChildStdin as PipeWriter, ChildStdout as PipeReader};

use super::os::OwnedStream;
pub use super::os::stdio::{close_stderr, is_input_closed};

/// A pipe for a child's input: its end, and this process's.
pub fn create_input_pipe() -> io::Result<(io::PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    Ok((reader, PipeWriter::from_std(OwnedStream::from(writer).into())?))
}

/// A pipe for a child's output: its end, and this process's.
pub fn create_output_pipe() -> io::Result<(io::PipeWriter, PipeReader)> {
    let (reader, writer) = io::pipe()?;
    Ok((writer, PipeReader::from_std(OwnedStream::from(reader).into())?))
}
