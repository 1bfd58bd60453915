//! The server's log, on standard error. Whatever becomes of its reader, the cloud keeps serving.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{SyncSender, sync_channel};

/// Lines that may wait for a slow reader. Later ones are dropped.
const BACKLOG: usize = 1024;

pub fn start() -> io::Result<()> {
    let (sender, lines) = sync_channel::<Vec<u8>>(BACKLOG);
    // A pipe that nobody reads blocks its writer for good, so the writer is a thread that does nothing else.
    std::thread::Builder::new().spawn(move || {
        for line in lines {
            // A closed pipe leaves nobody to tell.
            let _ = io::stderr().write_all(&line);
        }
    })?;
    // A wrapper may have set up logging already.
    let _ = tracing_subscriber::fmt()
        .with_writer(move || Queue(sender.clone()))
        .with_ansi(io::stderr().is_terminal())
        .try_init();
    Ok(())
}

struct Queue(SyncSender<Vec<u8>>);

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.0.try_send(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
