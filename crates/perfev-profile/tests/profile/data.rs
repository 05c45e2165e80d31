//! Reading a recording in one call.

use std::fs::{self, File};
use std::path::Path;

use perfev_data::{Event, Metadata, Writer};
use perfev_profile::{Profile, WarningKind};
use perfev_record::encode::{AttrBuilder, Encoder, Mapping, SampleFields};
use perfev_record::{CpuMode, Endian, RawRecords, SampleFlag};

/// Another machine's `cycles` on two kinds of core, sampled at a path that is here too.
fn write_foreign(path: &Path) {
    let fields = SampleFlag::IDENTIFIER | SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME;
    let attr = |pmu: u64| {
        let attr = AttrBuilder::new(0, pmu << 32).sample_type(fields);
        attr.sample_period(10).sample_id_all()
    };
    let mut metadata = Metadata::new(Endian::NATIVE);
    metadata.set_os_release("0.0.1-elsewhere");
    for pmu in [4, 10] {
        let bytes = attr(pmu).to_bytes(Endian::NATIVE);
        let event = Event::new("cycles", &bytes, Endian::NATIVE, [pmu]).unwrap();
        metadata.add_event(event).unwrap();
    }
    let (layout, mut bytes) = (attr(4).layout(Endian::NATIVE).unwrap(), Vec::new());
    let mut to = Encoder::new(&layout, &mut bytes);
    let own = std::env::current_exe().unwrap();
    let mapping = Mapping::new(0x1000, 1 << 30, 0, own.as_os_str().as_encoded_bytes());
    to.id(4)
        .task(7, 7)
        .cpu_mode(CpuMode::USER)
        .mmap2(&mapping)
        .unwrap();
    for (time, id) in [(1, 4), (2, 10), (3, 10)] {
        to.id(id)
            .time(time)
            .sample(&SampleFields::new().ip(0x40_0000))
            .unwrap();
    }
    let mut writer = Writer::file(File::create(path).unwrap(), metadata).unwrap();
    RawRecords::new(&bytes, Endian::NATIVE).for_each(|raw| writer.write(raw.unwrap()).unwrap());
    writer.finish().unwrap();
}

#[test]
fn a_foreign_recording_has_its_events_and_none_of_this_machines_names() {
    let file = tempfile::NamedTempFile::new().unwrap();
    write_foreign(file.path());
    let profile = Profile::open(file.path()).unwrap();
    let weights: Vec<_> = profile.views().map(|view| view.weight()).collect();
    let merged: Vec<_> = profile
        .merged_views()
        .map(|view| (view.name(), view.weight()))
        .collect();
    assert_eq!((weights, merged), (vec![10, 20], vec![("cycles", 30)]));
    assert!(profile.view(0).functions()[0].name.contains("+0x"));
    assert_eq!(profile.warnings()[0].kind(), WarningKind::Mismatch);
    assert!(profile.start_time().is_some());
}

#[test]
fn a_damaged_recording_gives_an_error_that_holds_what_was_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(
        Profile::open(file.path())
            .unwrap_err()
            .into_partial()
            .is_none()
    );
    write_foreign(file.path());
    let bytes = fs::read(file.path()).unwrap();
    let word = |at: usize| u64::from_ne_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    fs::write(file.path(), &bytes[..word(40) + word(48) - 30]).unwrap();
    let partial = Profile::open(file.path())
        .unwrap_err()
        .into_partial()
        .unwrap();
    assert_eq!(partial.views().map(|view| view.samples()).sum::<u64>(), 2);
}
