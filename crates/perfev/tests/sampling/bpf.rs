//! A real BPF program, attached to a tracepoint and writing to a sampler.

use perfev::events::Software;
use perfev::{Builder, ErrorKind, SampleFlag, Target};
use perfev_testkit::require;

use crate::bpf_program::TaskReporter;
use crate::support::*;

#[test]
fn a_program_writes_through_bpf_output() {
    require!(Bpf, Tracefs, SystemWide);
    let (program, workers) = (TaskReporter::load(), Worker::spread(2));
    let mut output = Builder::new(Software::BPF_OUTPUT);
    output.sample(SampleFlag::RAW).target(Target::system());
    let mut sampler = output.build_sampler(0).unwrap();
    for descriptor in sampler.events()[0].counter().descriptors() {
        program.send_to(descriptor.cpu().unwrap(), &descriptor);
    }

    let mut renames = Builder::new(tracepoint("task:task_rename"));
    let renames = renames
        .target(all_of(&workers))
        .enabled(true)
        .build()
        .unwrap();
    assert_eq!(renames.query_bpf().unwrap(), []);
    renames.set_bpf(&program).unwrap();
    assert_eq!(renames.query_bpf().unwrap(), [program.id()]);

    while_enabled(&mut sampler, || {
        workers[0].run(|| (0..3).for_each(|_| rename_thread(b"first")));
        workers[1].run(|| (0..5).for_each(|_| rename_thread(b"second")));
    });
    let reported = read(&mut sampler, |record| {
        Some(u64::from_ne_bytes(*sample(record)?.raw_data()?.first_chunk()?) as u32)
    });
    let times = |worker: &Worker| reported.iter().filter(|&&tid| tid == worker.tid).count();
    assert_eq!([times(&workers[0]), times(&workers[1])], [3, 5]);

    let error = faults().build().unwrap().set_bpf(&program).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}
