//! What `stat` and `record` measure, and for how long.

#[cfg_attr(not(unix), path = "os_other.rs")]
mod os;
pub mod procfs;
mod running;
#[cfg(unix)]
mod signals;
mod task;

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use clap::ValueHint;
use perfev::{Builder, CpuSet, ErrorKind, HeldCommand, Target};

pub use os::Signals;
pub use running::{CpuTimes, Running};
use task::Task;

use crate::exit;
use crate::lists::{Ids, Names};

/// With more, the library sees that the kernel has ended the events only of a command that was held.
const MAX_WATCHED_CPUS: usize = 32;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// Measure these running processes, with all their threads
    #[arg(short, long = "pid", value_name = "PID,...")]
    #[arg(conflicts_with_all = ["tids", "all_cpus", "cgroups"])]
    pids: Vec<Ids>,

    /// Measure these running threads
    #[arg(short, long = "tid", value_name = "TID,...")]
    #[arg(conflicts_with_all = ["all_cpus", "cgroups"])]
    tids: Vec<Ids>,

    /// Measure everything, on every CPU
    #[arg(short, long)]
    pub all_cpus: bool,

    /// Measure everything on these CPUs, such as 0,2-3; with -p or -t, only those tasks there
    #[arg(short = 'C', long = "cpu", value_name = "CPUS")]
    pub cpus: Option<CpuSet>,

    /// Measure a cgroup, given by its directory or its name under the cgroup mount
    #[arg(short = 'G', long = "cgroup", value_name = "NAME")]
    pub cgroups: Vec<Names>,

    /// Leave out the threads and processes that the target starts
    #[arg(short = 'i', long)]
    pub no_inherit: bool,

    /// The command to measure; with another target, it only sets the duration
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

/// Runs a shell command, unmeasured, under the limits that we started with.
pub fn run_in_shell(script: &str) -> Result<ExitStatus> {
    let run = || Command::new("sh").args(["-c", script]).status();
    os::raise_descriptor_limit_after(run).context("cannot start sh")
}

/// A descriptor that we were started with. Ask before opening any, or the number may be one of ours.
pub fn inherited_file(number: u16, access: &OpenOptions) -> Result<File> {
    // A copy shares the position in a file, and can be a socket. Sandboxes forbid making one.
    #[cfg(target_os = "linux")]
    if std::fs::symlink_metadata(format!("/dev/fd/{number}")).is_ok() {
        use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
        let copy = pidfd_open(getpid(), PidfdFlags::empty())
            .and_then(|own| pidfd_getfd(own, number.into(), PidfdGetfdFlags::empty()));
        if let Ok(copy) = copy {
            return Ok(copy.into());
        }
    }
    let file = access.open(format!("/dev/fd/{number}"));
    file.with_context(|| {
        format!("cannot use descriptor {number}; open it first, as with {number}>FILE")
    })
}

impl TargetArgs {
    pub fn pids(&self) -> Vec<u32> {
        Ids::all(&self.pids).collect()
    }

    pub fn tids(&self) -> Vec<u32> {
        Ids::all(&self.tids).collect()
    }

    pub fn cgroup_names(&self) -> Vec<&str> {
        Names::all(&self.cgroups).collect()
    }

    /// Whether running processes or threads were named.
    pub fn is_attached(&self) -> bool {
        !self.pids.is_empty() || !self.tids.is_empty()
    }

    /// Whether events watch CPUs, rather than follow tasks.
    pub fn is_cpu_wide(&self) -> bool {
        !self.is_attached() && (self.all_cpus || self.cpus.is_some() || !self.cgroups.is_empty())
    }

    fn check(&self) -> Result<()> {
        let is_id = |word: &OsString| {
            word.to_str()
                .is_some_and(|word| word.parse::<u32>().is_ok())
        };
        let mistake = if self.command.is_empty() && !self.is_attached() && !self.is_cpu_wide() {
            "nothing to measure: give a command after `--`, or -p PID, or -a for every CPU"
        } else if self.is_attached() && self.command.first().is_some_and(is_id) {
            "a second id would be run as a command: quote the list, as in -p \"$(pidof NAME)\""
        } else if self.pids().contains(&0) || self.tids().contains(&0) {
            "no task has the id 0; -a measures every CPU"
        } else if self.cpus.as_ref().is_some_and(CpuSet::is_empty) {
            "the list of -C is empty"
        } else {
            return Ok(());
        };
        Err(exit::usage(mistake))
    }

    /// Forks the command, if any, and holds it. From here on, signals ask for an orderly end.
    pub fn prepare(&self) -> Result<Workload<'_>> {
        self.check()?;
        let held = os::raise_descriptor_limit_after(|| self.to_command().map(HeldCommand::spawn));
        let processes = Ids::all(&self.pids).map(Task::process);
        let threads = Ids::all(&self.tids).map(Task::thread);
        Ok(Workload {
            args: self,
            held: held.transpose()?,
            unstarted: None,
            tasks: processes.chain(threads).collect::<Result<_>>()?,
            // After the fork, so that the command inherits the dispositions that we did.
            signals: Signals::catch()?,
        })
    }

    /// Like [`prepare`](Self::prepare), for the totals of events that are all inherited. Holding a
    /// command takes a thread and a fork, a fifth of `stat -- true`. So where it can, this leaves
    /// the command unstarted; events then open on this thread, for the command to inherit and
    /// [enable](Workload::adapt) at exec.
    pub fn prepare_for_totals(&self) -> Result<Workload<'_>> {
        let is_watched = || CpuSet::online().is_ok_and(|cpus| cpus.len() <= MAX_WATCHED_CPUS);
        let is_plain = !self.is_attached() && !self.is_cpu_wide() && is_watched();
        match self.to_command() {
            Some(command) if is_plain && Signals::can_spawn_after_catching() => {
                os::raise_descriptor_limit_after(|| ());
                Ok(Workload {
                    args: self,
                    held: None,
                    unstarted: Some(command),
                    tasks: Vec::new(),
                    signals: Signals::catch()?,
                })
            }
            _ => self.prepare(),
        }
    }

    fn to_command(&self) -> Option<Command> {
        let (program, arguments) = self.command.split_first()?;
        let mut command = Command::new(program);
        command.args(arguments);
        Some(command)
    }
}

/// A target on which events can be opened. Dropping it kills a command that has not started.
#[derive(Debug)]
pub struct Workload<'a> {
    args: &'a TargetArgs,
    held: Option<HeldCommand>,
    unstarted: Option<Command>,
    tasks: Vec<Task>,
    signals: &'static Signals,
}

impl Workload<'_> {
    /// The target, for a command that takes at most one cgroup.
    pub fn target(&self) -> Result<Target> {
        match self.args.cgroup_names()[..] {
            [] => Ok(self.target_in(None)),
            [cgroup] => Ok(self.target_in(Some(cgroup))),
            _ => Err(exit::usage("-G takes one cgroup here; name their parent")),
        }
    }

    /// The target, with `cgroup` in place of those given.
    pub fn target_in(&self, cgroup: Option<&str>) -> Target {
        let args = self.args;
        let target = match (cgroup, &self.held) {
            (Some(cgroup), _) => Target::cgroup(cgroup),
            _ if !args.pids.is_empty() => Target::processes(args.pids()),
            _ if !args.tids.is_empty() => Target::threads(args.tids()),
            _ if self.unstarted.is_some() => Target::this_thread(),
            (None, Some(held)) if !args.is_cpu_wide() => held.target(),
            _ => Target::system(),
        };
        match &args.cpus {
            Some(cpus) => target.on(cpus.clone()),
            None => target,
        }
    }

    /// Like [`target_in`](Self::target_in), for events that must not switch on at the `exec`.
    pub fn waiting_target_in(&self, cgroup: Option<&str>) -> Target {
        match &self.held {
            Some(held) if !self.args.is_attached() && !self.args.is_cpu_wide() => {
                Target::thread(held.id())
            }
            _ => self.target_in(cgroup),
        }
    }

    /// Sets what an event needs besides the target.
    pub fn adapt(&self, builder: &mut Builder) {
        if self.unstarted.is_some() {
            builder.enable_on_exec(true);
        }
    }

    /// Lets the command run.
    pub fn start(self) -> Result<Running> {
        let child = match self.unstarted {
            // The slow way also runs a script that lacks `#!`, and explains any failure.
            Some(mut command) => os::raise_descriptor_limit_after(|| {
                let child = command
                    .spawn()
                    .or_else(|_| HeldCommand::spawn(command)?.release());
                child.map(Some)
            }),
            None => self.held.map(HeldCommand::release).transpose(),
        };
        let child = child.map_err(|error| match error.kind() {
            ErrorKind::TargetNotFound => exit::with_code(exit::NOT_FOUND, error),
            _ => exit::with_code(exit::CANNOT_RUN, error),
        })?;
        Ok(Running::new(child, self.tasks, self.signals))
    }
}
