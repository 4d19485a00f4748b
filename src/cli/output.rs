//! Standard output and standard error, for every command.
//!
//! A reader may leave early, as `head` does. What it does not take is discarded and the command runs to its
//! end, so the exit status never depends on who was reading.

use std::fmt::Display;
use std::io::{self, Write};

pub fn stdout() -> impl Write {
    UntilClosed(io::stdout())
}

pub fn stderr() -> impl Write {
    UntilClosed(io::stderr())
}

/// A line on standard error. If that fails, there is nowhere left to say so.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

struct UntilClosed<W>(W);

impl<W: Write> Write for UntilClosed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

fn unless_closed<T>(outcome: io::Result<T>, discarded: T) -> io::Result<T> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(discarded),
        outcome => outcome,
    }
}
