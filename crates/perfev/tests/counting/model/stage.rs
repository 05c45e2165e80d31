//! The threads and processes that do known work for the model test, and the targets that see them.

use std::hint::black_box;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{env, io, ptr, thread};

use perfev::events::{Breakpoint, Hardware, Software, Tracepoint, UProbe};
use perfev::{Builder, CpuSet, HeldCommand, Target};
use perfev_testkit::{Cgroup, Need, Pages, gettid, instruction_loop};

use crate::support::Worker;

/// Every process maps its cells here, so that a breakpoint can be set before `exec`.
const CELLS: u64 = 0x10_0000_0000;
const SERVES: &str = "PERFEV_TEST_SERVES_JOBS";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Dummy,
    Clock,
    Faults,
    /// To this cell.
    Writes(u8),
    Syscalls,
    Calls,
    Instructions,
}

impl Kind {
    pub fn builder(self) -> Builder {
        match self {
            Self::Dummy => Builder::new(Software::DUMMY),
            Self::Clock => Builder::new(Software::TASK_CLOCK),
            Self::Faults => Builder::new(Software::PAGE_FAULTS),
            Self::Writes(cell) => Builder::new(watch(cell)),
            Self::Syscalls => {
                Builder::new(Tracepoint::with_name("syscalls:sys_enter_getppid").unwrap())
            }
            Self::Calls => Builder::new(probe()),
            Self::Instructions => Builder::new(Hardware::INSTRUCTIONS),
        }
    }

    /// How often one job does it.
    pub fn in_job(self, job: Job) -> u64 {
        match self {
            Self::Faults => 32,
            Self::Writes(cell) if cell == job.cell => 3,
            Self::Syscalls => 5,
            Self::Calls => 7,
            Self::Instructions if job.is_long => 2_000_000,
            _ => 0,
        }
    }
}

pub fn watch(cell: u8) -> Breakpoint {
    Breakpoint::write(CELLS + 64 * u64::from(cell), 8)
}

#[inline(never)]
extern "C" fn probed(value: u64) -> u64 {
    black_box(value) + 1
}

fn probe() -> UProbe {
    let (maps, address) = (
        std::fs::read("/proc/self/maps").unwrap(),
        probed as *const () as u64,
    );
    let mut lines = perfev::record::MapsLine::all(&maps);
    let code = lines.find(|line| line.range().contains(&address)).unwrap();
    let offset = address - code.range().start + code.file_offset();
    UProbe::probe(env::current_exe().unwrap(), offset).unwrap()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Actor {
    Caller,
    OtherThread,
    /// A child that lives through all sequences, or the command if the target is one.
    OtherProcess,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Itself,
    NewThread,
    NewProcess,
}

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub place: Place,
    pub cell: u8,
    pub is_long: bool,
}

impl Job {
    fn run(self, pages: &Pages) {
        let work = || {
            pages.reset();
            pages.touch();
            let cell =
                ptr::with_exposed_provenance_mut(CELLS as usize + 64 * usize::from(self.cell));
            // SAFETY: the cells stay mapped, and are only used as atomics.
            let cell = unsafe { AtomicU64::from_ptr(cell) };
            (0..3).for_each(|value| cell.store(value, SeqCst));
            (0..5).for_each(|_| _ = black_box(std::os::unix::process::parent_id()));
            (0..7).for_each(|value| _ = black_box(probed as extern "C" fn(u64) -> u64)(value));
            instruction_loop(Kind::Instructions.in_job(self) / 2);
        };
        match self.place {
            Place::Itself => work(),
            Place::NewThread => thread::scope(|scope| _ = scope.spawn(work).join()),
            Place::NewProcess => crate::support::in_forked_child(work),
        }
    }
}

fn map_cells() {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
    let wanted = ptr::without_provenance_mut(CELLS as usize);
    // SAFETY: the address is only a hint, so nothing is replaced.
    let got = unsafe {
        libc::mmap(
            wanted,
            4096,
            libc::PROT_READ | libc::PROT_WRITE,
            flags,
            -1,
            0,
        )
    };
    assert_eq!(got.expose_provenance() as u64, CELLS);
}

fn server() -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "model::stage::serves_jobs", "--nocapture"]);
    command.env(SERVES, "1").stdin(Stdio::piped());
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

fn send(server: &mut Child, job: Job) {
    let message = [job.place as u8, job.cell, job.is_long.into()];
    server.stdin.as_mut().unwrap().write_all(&message).unwrap();
    server
        .stderr
        .as_mut()
        .unwrap()
        .read_exact(&mut [0])
        .unwrap();
}

pub const WARM_UP: Job = Job {
    place: Place::Itself,
    cell: 0,
    is_long: false,
};

/// As a child: does the jobs that it is sent. As a test: checks that this works.
#[test]
fn serves_jobs() {
    if env::var_os(SERVES).is_none() {
        let mut child = server().spawn().unwrap();
        send(&mut child, WARM_UP);
        return assert!(child.wait().unwrap().success());
    }
    map_cells();
    let (pages, mut message) = (Pages::new(32), [0; 3]);
    while io::stdin().read_exact(&mut message).is_ok() {
        let place = [Place::Itself, Place::NewThread, Place::NewProcess][usize::from(message[0])];
        Job {
            place,
            cell: message[1],
            is_long: message[2] == 1,
        }
        .run(&pages);
        eprint!(" ");
    }
    std::process::exit(0);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tasks {
    ThisThread,
    OtherThread,
    BothThreads,
    ThisProcess,
    OtherProcess,
    Command,
    Cgroup,
    System,
}

#[derive(Clone, Copy, Debug)]
pub struct Watched {
    pub tasks: Tasks,
    pub with_children: bool,
    pub per_cpu: bool,
}

impl Watched {
    pub fn inherits(self) -> bool {
        match self.tasks {
            Tasks::ThisThread | Tasks::OtherThread | Tasks::BothThreads => self.with_children,
            Tasks::Cgroup | Tasks::System => false,
            _ => true,
        }
    }

    /// `splits_forks` is whether the kernel can follow threads without following children.
    pub fn sees(self, actor: Actor, place: Place, splits_forks: bool) -> bool {
        let in_thread = place == Place::Itself || self.with_children;
        let in_process = place != Place::NewProcess || self.with_children || !splits_forks;
        match (self.tasks, actor) {
            (Tasks::ThisThread | Tasks::BothThreads, Actor::Caller)
            | (Tasks::OtherThread | Tasks::BothThreads, Actor::OtherThread) => in_thread,
            (Tasks::ThisProcess, Actor::OtherProcess) => self.with_children,
            (Tasks::ThisProcess, _) | (Tasks::OtherProcess, Actor::OtherProcess) => in_process,
            (Tasks::Command | Tasks::Cgroup, Actor::OtherProcess) | (Tasks::System, _) => true,
            _ => false,
        }
    }
}

pub struct Stage {
    pages: &'static Pages,
    thread: Worker,
    process: Child,
    cgroup: Option<Cgroup>,
    held: Option<HeldCommand>,
    command: Option<Child>,
}

impl Stage {
    pub fn new(with_cgroup: bool) -> Self {
        map_cells();
        let mut process = server().spawn().unwrap();
        send(&mut process, WARM_UP);
        let cgroup = (with_cgroup && Need::Cgroups.is_met()).then(Cgroup::new);
        cgroup
            .iter()
            .for_each(|cgroup| cgroup.add_process(process.id()));
        Self {
            pages: Box::leak(Box::new(Pages::new(32))),
            thread: Worker::start(),
            process,
            cgroup,
            held: None,
            command: None,
        }
    }

    /// The target as the calling thread names it, and as any thread can.
    pub fn target(&mut self, watched: Watched) -> [Target; 2] {
        self.held = None;
        self.command
            .take()
            .map(|mut command| command.wait().unwrap());
        let anywhere = match watched.tasks {
            Tasks::ThisThread => Target::thread(gettid()),
            Tasks::OtherThread => Target::thread(self.thread.tid),
            Tasks::BothThreads => Target::threads([gettid(), self.thread.tid]),
            Tasks::ThisProcess => Target::this_process(),
            Tasks::OtherProcess => Target::process(self.process.id()),
            Tasks::Command => self
                .held
                .insert(HeldCommand::spawn(server()).unwrap())
                .target(),
            Tasks::Cgroup => Target::cgroup(self.cgroup.as_ref().unwrap().path()),
            Tasks::System => Target::system(),
        };
        let here = match watched.tasks {
            Tasks::ThisThread => Target::this_thread(),
            _ => anywhere.clone(),
        };
        [here, anywhere].map(|mut target| {
            if watched.with_children {
                target = target.with_children();
            }
            if watched.per_cpu {
                target = target.on(CpuSet::online().unwrap());
            }
            target
        })
    }

    pub fn is_holding(&self) -> bool {
        self.held.is_some()
    }

    /// Returns once the command's `exec` is over.
    pub fn release(&mut self) {
        let mut command = self.held.take().unwrap().release().unwrap();
        send(&mut command, WARM_UP);
        self.command = Some(command);
    }

    pub fn work(&mut self, actor: Actor, job: Job) {
        let pages = self.pages;
        match actor {
            Actor::Caller => job.run(pages),
            Actor::OtherThread => self.thread.run(move || job.run(pages)),
            Actor::OtherProcess => send(self.command.as_mut().unwrap_or(&mut self.process), job),
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.held = None;
        for child in self.command.iter_mut().chain([&mut self.process]) {
            _ = child.wait();
        }
    }
}
