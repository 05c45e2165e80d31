//! Recordings and files that ask for far more work or memory than their size.

use std::fs::{self, File};

use perfev_profile::{Options, Symbolizer, Tracker, WarningKind};
use perfev_record::encode::{Encoder, Mapping, SampleFields};
use perfev_record::{Arch, Endian, RawRecords, RegisterAbi, SampleFlag};
use perfev_testkit::{Need, isolated, open_descriptors, require};

use crate::support::{Library, PID, Recording, attr, profile_of, warning_kinds, with_functions};
use crate::symbols::SOURCE;

#[test]
fn a_name_of_60_kilobytes_is_not_copied_for_each_frame_or_thread() {
    let long = "x".repeat(60_000);
    let mut recording = Recording::new(Options::new());
    recording
        .name(&long)
        .map(0x1000, 0x1000, 0, &format!("/{long}"));
    recording.map(0x2000, 0x1000, 0, &format!("[{long}"));
    let profile = recording.sample(1, &[0x1004, 0x2004]).finish();
    let stack = profile.view(0).stacks().next().unwrap();
    assert_eq!(stack.thread().name().len(), 255);
    let lengths = stack
        .frames()
        .map(|frame| (frame.function().len(), frame.module().path().len()));
    assert_eq!(
        lengths.collect::<Vec<_>>(),
        [(255 + "+0x4".len(), 4096), (255, 4096)]
    );
}

#[test]
fn a_small_view_asks_only_about_its_own_threads_and_frames() {
    let mut recording = Recording::new(Options::new());
    let rare = recording.profiler.add_event("rare");
    for tid in 1..=500 {
        recording.task(PID, tid).sample(1, &[tid.into()]);
    }
    let profile = recording.event(rare).sample(7, &[900, 901, 900]).finish();
    let mut asked = [0; 3];
    let [by_filter, threads, frames] = &mut asked;
    let view = profile.view(rare).filter(|_| {
        *by_filter += 1;
        true
    });
    let rows = view.group_by(
        |_| *threads += 1,
        |_| {
            *frames += 1;
            Some(())
        },
    );
    assert_eq!((rows.len(), rows[0].2.total, asked), (1, 7, [1, 1, 3]));
}

#[test]
fn a_binary_under_many_names_is_read_once() {
    require!(Need::Tool("gcc"));
    isolated(|| {
        let library = Library::build("gcc", SOURCE);
        let label = library.offset("label");
        let layout = attr(SampleFlag::empty()).layout(Endian::NATIVE).unwrap();
        let (mut tracker, mut symbolizer) = (Tracker::default(), Symbolizer::default());
        let event = tracker.add_event("cycles");
        let mut descriptors = Vec::new();
        for dots in 0..20 {
            let path = format!(
                "{}/{}lib.so",
                library.dir.path().display(),
                "./".repeat(dots)
            );
            let mut bytes = Vec::new();
            let mut encoder = Encoder::new(&layout, &mut bytes);
            encoder
                .mmap2(&Mapping::new(0, 1 << 20, 0, path.as_bytes()))
                .unwrap();
            encoder.sample(&SampleFields::new().ip(label)).unwrap();
            for raw in RawRecords::new(&bytes, Endian::NATIVE) {
                tracker.push(event, &layout.parse(raw.unwrap()).unwrap());
            }
            let location = tracker.stack(tracker.samples()[0].stack).next().unwrap();
            let frame = symbolizer.frames(location).pop().unwrap();
            assert_eq!((frame.function(), frame.module().path()), ("outer", &*path));
            descriptors.push(open_descriptors());
        }
        assert_eq!(descriptors[0], descriptors[19]);
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_sparse_binary_with_millions_of_sections_is_refused() {
    require!(Need::Tool("gcc"));
    let library = Library::build("gcc", SOURCE);
    let mut bytes = fs::read(&library.path).unwrap();
    // With `e_shnum` zero, the count is the size of the first section.
    let first = usize::from_ne_bytes(bytes[0x28..0x30].try_into().unwrap());
    bytes[0x3c..0x3e].fill(0);
    bytes[first + 32..first + 40].copy_from_slice(&8_000_000_u64.to_ne_bytes());
    fs::write(&library.path, bytes).unwrap();
    let file = File::options().write(true).open(&library.path).unwrap();
    file.set_len(1 << 30).unwrap();
    let profile = profile_of(&library.path, None, Options::new(), &[1]);
    assert!(profile.warnings()[0].to_string().contains("65536 sections"));
}

#[test]
#[ignore = "reads eight million lines"]
fn a_jit_map_with_too_many_lines_is_refused() {
    let (mut recording, root) = with_functions(Options::new(), &[]);
    let map = root.path().join(format!("tmp/perf-{PID}.map"));
    fs::write(map, "1000 10 f\n".repeat((1 << 23) + 1)).unwrap();
    let profile = recording.sample(1, &[0x1004]).finish();
    assert_eq!(warning_kinds(&profile), [WarningKind::Unreadable]);
}

#[test]
fn any_registers_and_stack_unwind_without_a_panic() {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut random = move || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state
    };
    let code = any_registers_and_stack_unwind_without_a_panic as fn() as usize as u64;
    let mut word = || match (random() % 6, random()) {
        (0, any) => any,
        (1, any) => u64::MAX - any % 64,
        (2, any) => any % 64,
        (3, any) => 0x9000 + any % 32 * 8,
        (_, any) => code + any % (1 << 20),
    };
    for (arch, mask) in [(Arch::X86, 0x1c0_u64), (Arch::Aarch64, 0xf << 29)] {
        let mut recording = Recording::new(Options::new().arch(Some(arch)).debug_info(false));
        recording.profiler.attach(std::process::id()).unwrap();
        let dump = attr(SampleFlag::REGS_USER | SampleFlag::STACK_USER);
        let dump = dump.sample_regs_user(mask).sample_stack_user(256);
        recording.layout = dump.layout(Endian::NATIVE).unwrap();
        for _ in 0..5_000 {
            let registers: Vec<_> = (0..mask.count_ones()).map(|_| word()).collect();
            let stack: Vec<_> = (0..32).flat_map(|_| word().to_le_bytes()).collect();
            let sample = SampleFields::new().period(1).stack_user(&stack);
            let sample = sample.regs_user(RegisterAbi::BITS_64, &registers);
            recording
                .task(std::process::id(), 1)
                .put(|to| to.sample(&sample));
        }
        assert_eq!(recording.finish().view(0).samples(), 5_000);
    }
}
