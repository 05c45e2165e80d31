//! Small recordings that would make huge outputs.

use std::fs::{self, File};

use perfev_data::record::encode::{AttrBuilder, Encoder, SampleFields};
use perfev_data::record::{Context, Endian, RawRecord, SampleFlag};
use perfev_data::{Event, Metadata, Writer};
use perfev_testkit::{Need, require};

use super::fixtures::{Bench, PERFEV};

/// Stacks of 8,000 frames in as many threads.
fn with_deep_stacks(stacks: u32) -> Bench {
    let bench = Bench::new();
    let attr = AttrBuilder::new(0, 0).sample_type(SampleFlag::TID | SampleFlag::CALLCHAIN);
    let event = Event::new(
        "cycles",
        &attr.to_bytes(Endian::NATIVE),
        Endian::NATIVE,
        [1],
    );
    let mut metadata = Metadata::new(Endian::NATIVE);
    metadata.add_event(event.unwrap()).unwrap();
    let mut writer =
        Writer::file(File::create(bench.path("perf.data")).unwrap(), metadata).unwrap();
    let (layout, mut chain) = (attr.layout(Endian::NATIVE).unwrap(), vec![0x1000; 8000]);
    chain[0] = Context::USER.0;
    for tid in 1..=stacks {
        let mut bytes = Vec::new();
        let sample = SampleFields::new().callchain(&chain);
        Encoder::new(&layout, &mut bytes)
            .task(1, tid)
            .sample(&sample)
            .unwrap();
        writer
            .write(RawRecord::new(&bytes, Endian::NATIVE).unwrap())
            .unwrap();
    }
    writer.finish().unwrap();
    bench
}

#[test]
fn an_output_beyond_its_limit_is_refused_in_little_memory_and_replaces_nothing() {
    require!(Need::Tool("prlimit"));
    for (stacks, output, limit) in [(100, "kept.svg", 524_288), (1050, "kept.json", 8_388_608)] {
        let bench = with_deep_stacks(stacks);
        fs::write(bench.path(output), "kept").unwrap();
        let (_, message, status) = bench.output(
            "prlimit",
            &format!("--as=1000000000 {PERFEV} report -o {output}"),
        );
        assert!(
            status == Some(1) && message.contains(&format!("limited to {limit} nodes")),
            "{message}"
        );
        assert_eq!(fs::read_to_string(bench.path(output)).unwrap(), "kept");
        let table = bench.perfev("report --no-children");
        assert!(table.starts_with(&format!("cycles: {stacks} samples")));
    }
}
