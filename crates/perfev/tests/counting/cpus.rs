//! Tasks on chosen CPUs, whole CPUs and cgroups.

use std::fs::File;

use perfev::events::Software;
use perfev::{Builder, Caveat, CounterSet, CpuSet, ErrorKind, Group, Target};
use perfev_testkit::{Cgroup, allowed_cpus, pin_to_cpu, require};

use crate::support::{assert_about, faults, touch, waiting_child};

fn touch_on_two_cpus([first, second]: [u32; 2]) {
    pin_to_cpu(first);
    touch(1000);
    pin_to_cpu(second);
    touch(3000);
}

fn two_cpus() -> [u32; 2] {
    allowed_cpus()[..2].try_into().unwrap()
}

#[test]
fn a_task_split_by_cpu_adds_up_unscaled() {
    require!(PerfEvents, TwoCpus);
    let cpus = two_cpus();
    pin_to_cpu(cpus[0]);
    let both = faults()
        .target(Target::this_thread().on(cpus))
        .enabled(true)
        .build()
        .unwrap();
    let second = faults()
        .one_cpu(cpus[1] as usize)
        .enabled(true)
        .build()
        .unwrap();
    touch_on_two_cpus(cpus);

    assert_about(both.read().unwrap(), 4000);
    assert_about(second.read().unwrap(), 3000);
    let parts = both.snapshot().unwrap().per_cpu().unwrap();
    assert_eq!(parts.iter().map(|(cpu, _)| *cpu).collect::<Vec<_>>(), cpus);
    assert_about(parts[0].1.reading().exact().unwrap(), 1000);
    assert_about(parts[1].1.reading().exact().unwrap(), 3000);
}

#[test]
fn members_share_one_cpu_as_their_target() {
    require!(PerfEvents, TwoCpus);
    let cpus = two_cpus();
    pin_to_cpu(cpus[1]);
    let mut group = Group::builder()
        .one_cpu(cpus[0] as usize)
        .build_group()
        .unwrap();
    let members = [(); 2].map(|()| group.add(&faults()).unwrap());
    group.enable().unwrap();
    touch_on_two_cpus(cpus);
    let counts = group.read().unwrap();
    members
        .iter()
        .for_each(|member| assert_about(counts[member], 1000));
}

#[test]
fn a_cpu_outside_the_set_has_no_reading() {
    require!(PerfEvents);
    let cpu = allowed_cpus()[0];
    let on_one = faults()
        .one_cpu(cpu as usize)
        .build()
        .unwrap()
        .snapshot()
        .unwrap();
    assert!(on_one.cpu(cpu).is_ok());
    assert_eq!(
        on_one.cpu(cpu + 1).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );

    let anywhere = faults().build().unwrap().snapshot().unwrap();
    assert!(
        anywhere
            .cpu(cpu)
            .unwrap_err()
            .hint()
            .unwrap()
            .contains("Target::on")
    );
}

#[test]
fn the_system_counts_other_processes_on_every_cpu() {
    require!(SystemWide);
    let mut child = waiting_child(3000);
    let counter = faults().any_pid().enabled(true).build().unwrap();
    child.wait().unwrap();
    touch(1000);
    assert_about(counter.read().unwrap(), 4000);

    let snapshot = counter.snapshot().unwrap();
    let cpus: CpuSet = snapshot
        .per_cpu()
        .unwrap()
        .iter()
        .map(|(cpu, _)| *cpu)
        .collect();
    assert_eq!(cpus, allowed_cpus().into_iter().collect());
    assert_eq!(
        snapshot.per_thread().unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

#[test]
fn a_cpu_wide_group_counts_only_its_cpu() {
    require!(SystemWide, TwoCpus);
    let cpus = two_cpus();
    let mut group = Group::builder()
        .any_pid()
        .one_cpu(cpus[1] as usize)
        .build_group()
        .unwrap();
    let member = group.add(&faults()).unwrap();
    group.enable().unwrap();
    touch_on_two_cpus(cpus);
    assert_about(group.read().unwrap()[&member], 3000);
}

#[test]
fn counts_survive_a_cpu_going_offline() {
    require!(SystemWide, TwoCpus, ChangeSysctl);
    let mut group = Group::builder().any_pid().build_group().unwrap();
    let members = [(); 2].map(|()| group.add(&faults()).unwrap());
    group.enable().unwrap();
    touch_on_two_cpus([0, 1]);
    pin_to_cpu(0);

    let switch = "/sys/devices/system/cpu/cpu1/online";
    std::fs::write(switch, "0").unwrap();
    let counts = group
        .read()
        .map(|counts| members.each_ref().map(|member| counts[member]));
    let remaining = faults()
        .any_pid()
        .build()
        .map(|counter| counter.descriptors().len());
    let offline = faults().any_pid().one_cpu(1).build().map(drop);
    std::fs::write(switch, "1").unwrap();

    counts
        .unwrap()
        .into_iter()
        .for_each(|count| assert_about(count, 4000));
    assert_eq!(
        (remaining.unwrap(), offline.unwrap_err().kind()),
        (1, ErrorKind::TargetNotFound)
    );
}

#[test]
fn a_cpu_that_comes_back_is_counted_or_has_a_caveat() {
    require!(SystemWide, TwoCpus, ChangeSysctl);
    let open = |target| faults().target(target).enabled(true).build().unwrap();
    pin_to_cpu(0);
    let mut set = CounterSet::open(&"page-faults".parse().unwrap(), &Target::system()).unwrap();
    set.enable().unwrap();
    let [system, first, task] = [
        Target::system(),
        Target::system().on([0]),
        Target::this_thread().on([0, 1]),
    ]
    .map(open);
    assert_eq!(system.caveats(), []);

    let switch = "/sys/devices/system/cpu/cpu1/online";
    std::fs::write(switch, "0").unwrap();
    let (while_offline, late) = (system.caveats(), faults().any_pid().build());
    std::fs::write(switch, "1").unwrap();
    let start = system.read().unwrap();
    touch_on_two_cpus([0, 1]);

    assert_about(task.read().unwrap(), 4000);
    // The kernel does not restart it on the second CPU.
    assert_about(system.read().unwrap() - start, 1000);
    let of_set = set.read().unwrap().caveats().to_vec();
    for caveats in [
        while_offline,
        system.caveats(),
        late.unwrap().caveats(),
        of_set,
    ] {
        assert_eq!(caveats, [Caveat::CpusChanged]);
    }
    assert_eq!([first.caveats(), task.caveats()], [[], []]);
}

#[test]
fn a_cgroup_counts_its_own_tasks_however_it_is_named() {
    require!(Cgroups);
    let cgroup = Cgroup::new();
    let mut child = waiting_child(2000);
    cgroup.add_process(child.id());

    let by_name = faults()
        .target(Target::cgroup(cgroup.name()))
        .enabled(true)
        .build()
        .unwrap();
    let by_file = faults()
        .observe_cgroup(&File::open(cgroup.path()).unwrap())
        .enabled(true)
        .build()
        .unwrap();
    let mut group = Group::builder()
        .target(Target::cgroup(cgroup.path()))
        .build_group()
        .unwrap();
    let all = group.add(&faults()).unwrap();
    let minor = group.add(&Builder::new(Software::PAGE_FAULTS_MIN)).unwrap();
    group.enable().unwrap();
    touch(5000);
    child.wait().unwrap();

    for counter in [by_name, by_file, all, minor] {
        assert_about(counter.read().unwrap(), 2000);
    }
}

#[test]
fn a_directory_that_is_no_cgroup_is_refused() {
    require!(Cgroups);
    for path in ["no/such/cgroup", "/tmp"] {
        let error = faults().target(Target::cgroup(path)).build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TargetNotFound, "{error}");
    }
}
