//! Workloads with known records, and ways to collect those.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, mem};

use perfev::events::{Software, Tracepoint};
use perfev::record::Sample;
use perfev::{Builder, Record, SampleFlag, Sampler, Target};
use perfev_testkit::{Pages, allowed_cpus, gettid, page_size, pin_to_cpu};

/// Room for 4,000 samples of [`faults`].
pub const RING: usize = 256 << 10;
/// For a wait that must end for another reason.
pub const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));
pub const NO_TIME: Option<Duration> = Some(Duration::ZERO);

/// Every page fault, with its address, thread and time.
pub fn faults() -> Builder {
    let mut builder = Builder::new(Software::PAGE_FAULTS);
    builder
        .sample_period(1)
        .sample(SampleFlag::ADDR | SampleFlag::TID | SampleFlag::TIME);
    builder
}

/// The same hits as [`faults`], as another event.
pub fn minor_faults() -> Builder {
    faults().event(Software::PAGE_FAULTS_MIN).clone()
}

pub fn tracepoint(name: &str) -> Tracepoint {
    Tracepoint::with_name(name).unwrap()
}

pub fn while_enabled<T>(sampler: &mut Sampler, work: impl FnOnce() -> T) -> T {
    sampler.enable().unwrap();
    let result = work();
    sampler.disable().unwrap();
    result
}

/// Touches new pages while the sampler is enabled.
pub fn touch(sampler: &mut Sampler, count: usize) -> Pages {
    let pages = Pages::new(count);
    while_enabled(sampler, || pages.touch());
    pages
}

/// Reads every record, and returns what `pick` makes of them.
pub fn read<T>(sampler: &mut Sampler, pick: impl FnMut(Record<'_>) -> Option<T>) -> Vec<T> {
    let mut batch = sampler.batch();
    let records = batch.records().map(Result::unwrap);
    records.filter_map(pick).collect()
}

pub fn sample(record: Record<'_>) -> Option<Sample<'_>> {
    match record {
        Record::Sample(sample) => Some(sample),
        _ => None,
    }
}

pub fn address(record: Record<'_>) -> Option<u64> {
    sample(record)?.addr()
}

/// A sample of a fault in `pages`.
pub fn fault_in<'r>(pages: &Pages, record: Record<'r>) -> Option<Sample<'r>> {
    sample(record).filter(|sample| pages.addresses().contains(&sample.addr().unwrap()))
}

pub fn each_page(pages: &Pages) -> Vec<u64> {
    pages.addresses().step_by(page_size()).collect()
}

pub fn within(pages: &Pages, addresses: &[u64]) -> Vec<u64> {
    let is_inside = |address: &u64| pages.addresses().contains(address);
    addresses.iter().copied().filter(is_inside).collect()
}

/// For addresses from several rings, which come in no order.
#[track_caller]
pub fn assert_each_page_once(pages: &Pages, addresses: &[u64]) {
    let mut found = within(pages, addresses);
    found.sort_unstable();
    assert_eq!(found.len(), each_page(pages).len());
    assert_eq!(found, each_page(pages));
}

/// The first event's count.
pub fn produced(sampler: &Sampler) -> u64 {
    sampler.events()[0].counter().read().unwrap()
}

pub fn rename_thread(name: &[u8]) {
    fs::write("/proc/thread-self/comm", name).unwrap();
}

/// Handles `signal` in the whole process.
pub fn handle(signal: i32, handler: extern "C" fn(i32, *mut libc::siginfo_t, *mut libc::c_void)) {
    // SAFETY: all zeroes is a valid `sigaction`, and the handler has the form that the flag names.
    let result = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_SIGINFO);
        libc::sigaction(signal, &action, std::ptr::null_mut())
    };
    assert_eq!(result, 0);
}

/// A thread that does as it is told, and exits when this is dropped.
pub struct Worker {
    pub tid: u32,
    jobs: Sender<Option<Box<dyn FnOnce() + Send>>>,
    done: Receiver<u32>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn new() -> Self {
        let (jobs, queue) = mpsc::channel::<Option<Box<dyn FnOnce() + Send>>>();
        let (report, done) = mpsc::channel();
        let thread = Some(thread::spawn(move || {
            report.send(gettid()).unwrap();
            for job in queue.iter().map_while(|job| job) {
                job();
                report.send(0).unwrap();
            }
        }));
        let tid = done.recv().unwrap();
        Self {
            tid,
            jobs,
            done,
            thread,
        }
    }

    /// Workers that are dealt out to the CPUs, so that they write to different rings.
    pub fn spread(count: usize) -> Vec<Self> {
        let on_cpu = |cpu| {
            let worker = Self::new();
            worker.run(move || pin_to_cpu(cpu));
            worker
        };
        let cpus = allowed_cpus().into_iter().cycle();
        cpus.take(count).map(on_cpu).collect()
    }

    pub fn target(&self) -> Target {
        Target::thread(self.tid)
    }

    pub fn start(&self, job: impl FnOnce() + Send + 'static) {
        self.jobs.send(Some(Box::new(job))).unwrap();
    }

    pub fn finish(&self) {
        self.done.recv().unwrap();
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        self.start(job);
        self.finish();
    }

    pub fn start_touching(&self, count: usize) -> Arc<Pages> {
        let pages = Arc::new(Pages::new(count));
        let theirs = Arc::clone(&pages);
        self.start(move || theirs.touch());
        pages
    }

    pub fn touch(&self, count: usize) -> Arc<Pages> {
        let pages = self.start_touching(count);
        self.finish();
        pages
    }

    /// Exits after the jobs that it has.
    pub fn dismiss(&self) {
        let _ = self.jobs.send(None);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.dismiss();
        let result = self.thread.take().unwrap().join();
        assert!(result.is_ok() || thread::panicking());
    }
}

pub fn all_of(workers: &[Worker]) -> Target {
    Target::threads(workers.iter().map(|worker| worker.tid))
}
