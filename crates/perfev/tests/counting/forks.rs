//! What a forked child gets from its parent's handles, and programs that end their own events.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use perfev::events::{Hardware, Software};
use perfev::{
    Builder, Caveat, CounterSet, ErrorKind, HeldCommand, LocalGroup, Meter, PerThreadCounter,
    ReadMethod, Target,
};
use perfev_testkit::{Pages, isolated, require};

use crate::support::{assert_about, faults, in_forked_child, touch};

fn local_handles_refuse_a_child(event: &mut Builder, method: ReadMethod) {
    let mut counter = event.enabled(true).build_local().unwrap();
    let mut group = LocalGroup::open([&*event]).unwrap();
    assert_eq!(
        (counter.read_method(), group.read_method()),
        (method, method)
    );
    in_forked_child(|| {
        let errors = [
            counter.read().err(),
            counter.reading().err(),
            counter.disable().err(),
            counter.reset().err(),
            group.read().err(),
            group.reading().err(),
            group.disable().err(),
        ];
        assert_eq!(
            errors.map(|error| error.unwrap().kind()),
            [ErrorKind::InvalidInput; 7]
        );
    });
    let before = (counter.read().unwrap(), group.read().unwrap()[0]);
    touch(10);
    assert!(counter.read().unwrap() > before.0 && group.read().unwrap()[0] > before.1);
}

#[test]
fn a_local_counter_gives_a_child_an_error_and_goes_on_in_the_parent() {
    require!(PerfEvents);
    isolated(|| local_handles_refuse_a_child(&mut faults(), ReadMethod::SystemCall));
}

#[test]
fn so_does_one_that_is_read_in_user_space() {
    require!(UserReads, UniformPmu);
    let mut instructions = Builder::new(Hardware::INSTRUCTIONS);
    isolated(|| local_handles_refuse_a_child(&mut instructions, ReadMethod::UserSpace));
}

#[test]
fn a_meter_counts_the_child() {
    require!(PerfEvents);
    isolated(|| {
        let meter = Meter::new([Software::PAGE_FAULTS]).unwrap();
        let shared = PerThreadCounter::open(&faults()).unwrap();
        let mut mark = meter.mark().unwrap();
        shared.read().unwrap();
        in_forked_child(|| {
            assert_eq!(mark.lap().unwrap_err().kind(), ErrorKind::InvalidInput);
            let (pages, before) = (Pages::new(1000), shared.read().unwrap());
            assert_about(meter.measure(|| pages.touch()).1.unwrap()[0], 1000);
            assert_about(mark.lap().unwrap()[0], 1000);
            assert_about(shared.read().unwrap() - before, 1000);
        });
    });
}

/// Runs `test` as an ordinary user, with a program that gains privilege in each way.
fn with_privileged_programs(test: impl Fn(&Path)) {
    isolated(|| {
        // The usual folder for temporary files may ignore set-user-ID.
        fs::create_dir_all(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        std::env::set_current_dir(&folder).unwrap();
        for mode in [0o4755, 0o2755, 0o711] {
            fs::copy("/bin/true", "true").unwrap();
            fs::set_permissions("true", Permissions::from_mode(mode)).unwrap();
            in_forked_child(|| {
                // SAFETY: none of these takes a pointer.
                let results = unsafe {
                    [
                        libc::setgid(65534),
                        libc::setuid(65534),
                        libc::prctl(libc::PR_SET_DUMPABLE, 1),
                    ]
                };
                assert_eq!(results, [0; 3]);
                test(Path::new("./true"));
            });
        }
    });
}

fn shell(script: &str, program: &Path) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).arg(program);
    shell
}

#[test]
fn a_command_whose_events_the_kernel_ends_has_no_count() {
    require!(Root, OrdinaryUser, Tool("true"));
    with_privileged_programs(|program| {
        let held = HeldCommand::spawn(Command::new(program)).unwrap();
        let counter = faults().target(held.target()).build().unwrap();
        let set = CounterSet::open(&"faults".parse().unwrap(), &held.target()).unwrap();
        held.release().unwrap().wait().unwrap();
        let error = counter.read().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NeverRan);
        assert!(error.reason().contains("set-user-ID"), "{error}");
        let counts = set.read().unwrap();
        let count = counts.iter().next().unwrap();
        assert_eq!(count.reading().unwrap_err().reason(), error.reason());
    });
}

#[test]
fn events_that_end_at_a_later_exec_have_a_caveat() {
    require!(Root, OrdinaryUser, Tool("true"), Tool("sh"));
    let follows_children = perfev::CpuSet::online().unwrap().len() <= 32;
    with_privileged_programs(|program| {
        for (script, has_caveat) in [
            ("exec $0", true),
            ("$0; :", follows_children),
            ("/bin/true; exec /bin/true", false),
        ] {
            let held = HeldCommand::spawn(shell(script, program)).unwrap();
            let counter = faults().target(held.target()).build().unwrap();
            held.release().unwrap().wait().unwrap();
            assert!(counter.read().unwrap() > 0);
            assert_eq!(
                counter.caveats().contains(&Caveat::EndedAtExec),
                has_caveat,
                "{script}"
            );
        }

        let mut waiting = shell("read line; exec $0", program);
        let mut child = waiting.stdin(std::process::Stdio::piped()).spawn().unwrap();
        let mut set =
            CounterSet::open(&"faults".parse().unwrap(), &Target::process(child.id())).unwrap();
        set.enable().unwrap();
        child.wait().unwrap();
        assert!(set.read().unwrap().caveats().contains(&Caveat::EndedAtExec));
    });
}
