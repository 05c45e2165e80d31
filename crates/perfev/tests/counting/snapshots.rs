use perfev::{ErrorKind, Group, Target};
use perfev_testkit::require;

use crate::support::{Worker, assert_about, faults, touch};

#[test]
fn snapshots_subtract_in_total_and_per_thread() {
    require!(PerfEvents);
    let workers = [Worker::start(), Worker::start()];
    let target = Target::threads(workers.iter().map(|worker| worker.tid)).with_children();
    let counter = faults().target(target).enabled(true).build().unwrap();
    workers[0].run(|| touch(5000));
    let start = counter.snapshot().unwrap();
    workers[0].run(|| touch(1000));
    workers[1].run(|| std::thread::spawn(|| touch(2000)).join().unwrap());
    let end = counter.snapshot().unwrap();

    assert_about((&end - &start).exact().unwrap(), 3000);
    assert_about(end.reading().count(), 8000);
    for (worker, expected) in workers.iter().zip([1000, 2000]) {
        let part = end.thread(worker.tid).unwrap();
        assert_about(part.since(&start).unwrap().count(), expected);
        assert_eq!(
            part.since(&start).unwrap(),
            part - start.thread(worker.tid).unwrap()
        );
    }
    assert_eq!(end.per_thread().unwrap().len(), 2);
    assert!(end.thread(perfev_testkit::gettid()).is_err() && end.taken_at() > start.taken_at());
    assert!(end.since(&start.thread(workers[0].tid).unwrap()).is_err());
}

#[test]
fn mismatched_snapshots_are_refused() {
    require!(PerfEvents);
    let mut group = Group::new().unwrap();
    let [mut counter, sibling] = [(); 2].map(|()| group.add(&faults()).unwrap());
    let stranger = faults().build().unwrap().snapshot().unwrap();
    let (first, second) = (counter.snapshot().unwrap(), counter.snapshot().unwrap());
    let siblings = sibling.snapshot().unwrap();
    counter.reset().unwrap();
    let after_reset = counter.snapshot().unwrap();

    for (later, earlier, word) in [
        (&first, &second, "reversed"),
        (&second, &stranger, "different"),
        (&siblings, &first, "different"),
        (&after_reset, &first, "reset"),
    ] {
        let error = later.since(earlier).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.reason().contains(word),
            "{error}"
        );
    }
    assert!(group.snapshots().unwrap()[1].since(&siblings).is_ok());
}
