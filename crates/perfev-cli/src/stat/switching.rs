//! Switching the events while the target runs: `-D` and `--control`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::args::Args;
use super::counters::Counters;
use crate::terminal;
use crate::workload::{Running, Signals, inherited_file};

/// Asking for caveats empties the rings in which the library sees programs start.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// perf sends the NUL too, and its clients read five bytes.
const ACKNOWLEDGEMENT: &[u8] = b"ack\n\0";

/// The value of `--control`: where requests come from, and where they are acknowledged.
#[derive(Clone, Debug)]
pub struct Channels(Channel, Option<Channel>);

#[derive(Clone, Debug)]
enum Channel {
    Descriptor(u16),
    Fifo(PathBuf),
}

impl FromStr for Channels {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write fifo:REQUESTS[,ACKS] or fd:NUMBER[,NUMBER]";
        let (kind, names) = text.split_once(':').ok_or(FORM)?;
        let channel = |name: &str| match kind {
            "fd" => name.trim().parse().map(Channel::Descriptor).or(Err(FORM)),
            "fifo" if !name.is_empty() => Ok(Channel::Fifo(name.into())),
            _ => Err(FORM),
        };
        match names.split_once(',') {
            Some((requests, acks)) => Ok(Self(channel(requests)?, Some(channel(acks)?))),
            None => Ok(Self(channel(names)?, None)),
        }
    }
}

impl Channel {
    /// For both directions, so that a FIFO neither waits for its other end nor ends with it.
    fn open(&self) -> Result<File> {
        let both = File::options().read(true).write(true).clone();
        match self {
            Self::Descriptor(number) => inherited_file(*number, &both),
            Self::Fifo(path) => both
                .open(path)
                .with_context(|| format!("cannot open {}; make it with mkfifo", path.display())),
        }
    }
}

#[derive(Debug, Default)]
pub struct Switch {
    /// Read by a thread once signals are caught, which is after a command has been forked.
    unread: Option<File>,
    requests: Option<Receiver<String>>,
    acks: Option<File>,
}

impl Switch {
    pub fn open(args: &Args) -> Result<Self> {
        let Some(Channels(requests, acks)) = &args.control else {
            return Ok(Self::default());
        };
        Ok(Self {
            unread: Some(requests.open()?),
            requests: None,
            acks: acks.as_ref().map(Channel::open).transpose()?,
        })
    }

    /// Waits out the delay of a run that has just started.
    pub fn begin(
        &mut self,
        args: &Args,
        counters: &mut Counters,
        running: &mut Running,
    ) -> Result<()> {
        if let Some(file) = self.unread.take() {
            let (signals, (sender, receiver)) = (Signals::catch()?, mpsc::sync_channel(64));
            thread::Builder::new().spawn(move || forward(file, &sender, signals))?;
            self.requests = Some(receiver);
        }
        if args.delay == 0 {
            return Ok(());
        }
        announce(false);
        if let Ok(milliseconds) = u64::try_from(args.delay) {
            let end = Instant::now() + Duration::from_millis(milliseconds);
            if !self.wait(counters, running, Some(end))? {
                counters.enable()?;
                announce(true);
            }
        }
        Ok(())
    }

    /// As [`Running::wait`], and serves requests meanwhile.
    pub fn wait(
        &mut self,
        counters: &mut Counters,
        running: &mut Running,
        deadline: Option<Instant>,
    ) -> Result<bool> {
        let mut next_look = Instant::now() + LOOK_EVERY;
        while !running.has_ended()? {
            if Instant::now() >= next_look {
                counters.caveats().for_each(drop);
                next_look = Instant::now() + LOOK_EVERY;
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(false);
            }
            match self.requests.as_ref().and_then(|all| all.try_recv().ok()) {
                Some(request) => self.serve(&request, counters)?,
                None => running.sleep(deadline.into_iter().chain([next_look]).min())?,
            }
        }
        Ok(true)
    }

    fn serve(&mut self, request: &str, counters: &mut Counters) -> Result<()> {
        match &*request.to_lowercase() {
            "enable" => counters.enable().map(|()| announce(true))?,
            "disable" => counters.disable().map(|()| announce(false))?,
            "ping" => {}
            _ => terminal::warning(format_args!(
                "--control takes enable, disable and ping, and ignores {request:?}"
            )),
        }
        // Whoever has stopped listening does not need it.
        let _ = self
            .acks
            .as_mut()
            .map(|acks| acks.write_all(ACKNOWLEDGEMENT));
        Ok(())
    }
}

/// A request ends with its line, a NUL, or the write that it came in.
fn forward(mut file: File, sender: &SyncSender<String>, signals: &Signals) {
    let mut buffer = [0; 1 << 16];
    loop {
        let len = match file.read(&mut buffer) {
            Ok(0) => return,
            Ok(len) => len,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                thread::sleep(Duration::from_millis(1));
                continue;
            }
            Err(error) => return terminal::warning(format_args!("cannot read --control: {error}")),
        };
        let text = String::from_utf8_lossy(&buffer[..len]);
        for request in text.split(['\n', '\0']).map(str::trim) {
            if !request.is_empty() && sender.send(request.to_owned()).is_ok() {
                signals.wake();
            }
        }
    }
}

/// In perf's words, which scripts wait for.
fn announce(is_enabled: bool) {
    let line = if is_enabled {
        "Events enabled\n"
    } else {
        "Events disabled\n"
    };
    let _ = io::stderr().write_all(line.as_bytes());
}
