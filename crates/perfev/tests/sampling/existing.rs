//! Records for what was there before sampling began.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::{env, process};

use perfev::events::Software;
use perfev::{Builder, Record, SampleFlag, Sampler, Target, Wake};
use perfev_testkit::{Pages, gettid, isolated, require};

use crate::child::Child;
use crate::support::*;

fn tracker() -> Builder {
    let mut builder = Builder::new(Software::DUMMY);
    builder.sample(SampleFlag::TID | SampleFlag::TIME);
    builder
}

#[test]
fn a_running_process_is_described_once_and_first() {
    require!(PerfEvents);
    isolated(|| {
        const ODD_NAME: &[u8] = b"a\nTgid: 1 \xff)";
        let worker = Worker::new();
        worker.run(|| rename_thread(ODD_NAME));
        let mut sampler = Sampler::builder()
            .event(&faults())
            .event(tracker().comm(true).mmap2(true))
            .target(Target::this_process())
            .ring_bytes(RING)
            .build()
            .unwrap();
        sampler.enable().unwrap();
        assert_eq!(sampler.wait(NO_TIME).unwrap(), Wake::Ready);
        touch(&mut sampler, 10);

        let (mut forks, mut names, mut ours, mut is_live) =
            (Vec::new(), Vec::new(), Vec::new(), false);
        for item in sampler.batch().indexed_records() {
            let (event, record) = item.unwrap();
            is_live |= event == 0;
            assert_eq!(record.time() == Some(0), !is_live);
            assert_eq!(record.pid(), Some(process::id()));
            match record {
                Record::Fork(fork) => forks.push(fork.tid()),
                Record::Comm(comm) if comm.tid() == worker.tid => names.push(comm.name().to_vec()),
                Record::Mmap(map) if map.contains(tracker as *const () as u64) => {
                    ours.push((map.filename().to_vec(), map.inode().unwrap().number));
                }
                Record::Mmap(map) => assert!(map.is_executable()),
                _ => {}
            }
        }
        let mut threads = vec![process::id(), gettid(), worker.tid];
        for list in [&mut threads, &mut forks] {
            list.sort_unstable();
        }
        threads.dedup();
        assert_eq!(forks, threads);
        assert_eq!(names, [ODD_NAME]);
        let program = env::current_exe().unwrap();
        let inode = program.metadata().unwrap().ino();
        assert_eq!(ours, [(program.as_os_str().as_bytes().to_vec(), inode)]);
    });
}

/// Maps a page of `file`, and compares its description with the kernel's own record.
fn assert_described_as_by_the_kernel(file: &File) {
    let mut builder = tracker();
    builder.mmap2(true).mmap_data(true).mmap(true).enabled(true);
    let mut live = Sampler::builder()
        .event(&builder)
        .describe_existing(false)
        .build()
        .unwrap();

    let (fd, page) = (file.as_raw_fd(), perfev_testkit::page_size());
    let (null, offset) = (std::ptr::null_mut(), 2 * page as libc::off_t);
    // SAFETY: a new mapping overlaps nothing, and this one is never read.
    let start = unsafe { libc::mmap(null, page, libc::PROT_READ, libc::MAP_SHARED, fd, offset) };
    let mut described = builder.build_sampler(0).unwrap();

    let [live, described] = [&mut live, &mut described].map(|sampler| {
        read(sampler, |record| match record {
            Record::Mmap(map) if map.addr() == start as u64 => Some((
                // Older kernels add flags that procfs does not show.
                (map.len(), map.page_offset(), map.prot(), map.flags()? & 0xf),
                // For a name that is too long, the kernel leaves the inode out.
                Some(map.inode()?.number).filter(|_| map.filename() != "//toolong"),
                (map.filename().to_vec(), map.is_executable()),
            )),
            _ => None,
        })
    });
    assert_eq!(live.len(), 1);
    assert_eq!(described, live);
}

#[test]
fn a_described_mapping_equals_the_kernels_own_record_of_it() {
    require!(PerfEvents);
    isolated(|| {
        let directory = tempfile::tempdir().unwrap();
        env::set_current_dir(&directory).unwrap();
        let check =
            |name: &str| assert_described_as_by_the_kernel(&File::create_new(name).unwrap());
        check("with  spaces ");
        check("with\na line break");

        // Past PATH_MAX, and then past what any record can hold.
        let step = "d".repeat(255);
        for depth in 1..=260 {
            fs::create_dir(&step).unwrap();
            env::set_current_dir(&step).unwrap();
            if [14, 17, 260].contains(&depth) {
                check("file");
            }
        }
    });
}

#[test]
fn only_the_kinds_of_record_asked_for_are_described() {
    require!(PerfEvents);
    let pages = Pages::new(1);
    let kinds = |builder: &mut Builder| {
        let mut sampler = builder.enabled(true).build_sampler(0).unwrap();
        read(&mut sampler, |record| match record {
            Record::Mmap(map) if map.contains(pages.addresses().start) => Some("data"),
            Record::Mmap(map) if map.contains(tracker as *const () as u64) => Some("code"),
            Record::Comm(_) => Some("name"),
            Record::Fork(_) => Some("fork"),
            _ => None,
        })
    };
    assert_eq!(kinds(tracker().context_switch(true)), [""; 0]);
    assert_eq!(kinds(tracker().task(true)), ["fork"]);
    assert_eq!(kinds(tracker().comm(true)), ["fork", "name"]);
    assert_eq!(kinds(tracker().mmap(true)), ["fork", "code"]);
    assert_eq!(kinds(tracker().mmap_data(true)), ["fork", "data"]);
}

#[test]
fn a_target_that_exits_before_the_start_is_no_error() {
    require!(PerfEvents);
    let worker = Worker::new();
    let mut builder = tracker();
    builder.target(worker.target()).comm(true).mmap(true);
    let mut sampler = builder.build_sampler(0).unwrap();
    drop(worker);
    sampler.enable().unwrap();
    while sampler.wait(PATIENCE).unwrap() == Wake::Ready {
        read(&mut sampler, address);
    }
    assert_eq!(sampler.wait(NO_TIME).unwrap(), Wake::Ended);
}

#[test]
fn without_procfs_describing_is_an_error_and_not_an_empty_list() {
    require!(PerfEvents, Root);
    isolated(|| {
        // Any directory without a `proc` in it will do.
        std::os::unix::fs::chroot("/dev").unwrap();
        let mut builder = Sampler::builder();
        builder.event(tracker().comm(true).enabled(true));
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), perfev::ErrorKind::Unsupported, "{error}");
        assert!(error.to_string().contains("/proc is missing"), "{error}");
        builder.describe_existing(false).build().unwrap();
    });
}

/// The processes that have a name and this program's code in the unread records.
fn described(sampler: &mut Sampler) -> BTreeSet<u32> {
    let (mut named, mut mapped) = (BTreeSet::new(), BTreeSet::new());
    read(sampler, |record| match record {
        Record::Comm(_) => Some(named.insert(record.pid()?)),
        Record::Mmap(map) if map.contains(tracker as *const () as u64) => {
            Some(mapped.insert(map.pid()))
        }
        _ => None,
    });
    &named & &mapped
}

#[test]
fn workers_that_are_born_between_opening_and_enabling_are_described() {
    require!(PerfEvents);
    isolated(|| {
        for target in [Target::process, Target::thread] {
            let mut server = Child::fork(|line| {
                line.receive();
                let mut worker = Child::fork(|line| {
                    let helper = Child::fork(|line| _ = line.receive());
                    line.send(helper.pid.into());
                    line.receive();
                });
                line.send(worker.pid.into());
                line.send(worker.line.receive());
                line.receive();
            });
            let mut builder = tracker();
            builder.target(target(server.pid)).inherit(true);
            let mut sampler = builder.comm(true).mmap(true).build_sampler(0).unwrap();
            server.line.send(0);
            let family = [
                server.pid.into(),
                server.line.receive(),
                server.line.receive(),
            ];
            sampler.enable().unwrap();
            assert_eq!(described(&mut sampler), family.map(|pid| pid as u32).into());
        }
    });
}

#[test]
fn what_exists_is_described_again_on_request() {
    require!(PerfEvents);
    isolated(|| {
        let stranger = Child::fork(|line| _ = line.receive());
        let mut builder = Sampler::builder();
        builder.event(tracker().comm(true).mmap(true).enabled(true));
        let mut sampler = builder.describe_existing(false).build().unwrap();
        assert_eq!(described(&mut sampler), BTreeSet::new());
        sampler.describe_existing().unwrap();
        assert_eq!(described(&mut sampler), [process::id()].into());

        let existing = sampler.existing(&[stranger.pid]).unwrap();
        let pids: BTreeSet<_> = existing
            .records()
            .filter_map(|item| item.unwrap().1.pid())
            .collect();
        assert_eq!(pids, [process::id(), stranger.pid].into());
        assert_eq!(existing.raw_records().count(), existing.len());
    });
}
