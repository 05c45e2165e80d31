//! Recordings written by hand, and small binaries to go with them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use perfev_profile::{Options, Profile, Profiler, View, WarningKind};
use perfev_record::encode::{AttrBuilder, Encoder, Mapping, SampleFields};
use perfev_record::{Context, Endian, Layout, RawRecords, SampleFlag};
use tempfile::TempDir;

pub const PID: u32 = 100;

/// Encodes records, and feeds them to a profiler whose event 0 is `cycles`.
pub struct Recording {
    pub profiler: Profiler,
    pub layout: Layout,
    pub event: usize,
    pub task: (u32, u32),
    pub time: u64,
}

pub fn attr(more: SampleFlag) -> AttrBuilder {
    let fields = SampleFlag::IP
        | SampleFlag::TID
        | SampleFlag::TIME
        | SampleFlag::PERIOD
        | SampleFlag::CALLCHAIN;
    AttrBuilder::new(0, 0)
        .sample_type(fields | more)
        .sample_id_all()
}

impl Recording {
    pub fn new(options: Options) -> Self {
        let mut profiler = Profiler::new(options);
        let event = profiler.add_event("cycles");
        let layout = attr(SampleFlag::empty()).layout(Endian::NATIVE).unwrap();
        Self {
            profiler,
            layout,
            event,
            task: (PID, PID),
            time: 0,
        }
    }

    pub fn task(&mut self, pid: u32, tid: u32) -> &mut Self {
        self.task = (pid, tid);
        self
    }

    pub fn at(&mut self, time: u64) -> &mut Self {
        self.time = time;
        self
    }

    pub fn event(&mut self, event: usize) -> &mut Self {
        self.event = event;
        self
    }

    pub fn put(
        &mut self,
        write: impl FnOnce(&mut Encoder<'_>) -> Result<(), perfev_record::EncodeError>,
    ) -> &mut Self {
        let mut bytes = Vec::new();
        write(
            Encoder::new(&self.layout, &mut bytes)
                .task(self.task.0, self.task.1)
                .time(self.time),
        )
        .unwrap();
        for raw in RawRecords::new(&bytes, Endian::NATIVE) {
            self.profiler
                .push(self.event, &self.layout.parse(raw.unwrap()).unwrap());
        }
        self
    }

    pub fn name(&mut self, name: &str) -> &mut Self {
        self.put(|to| to.comm(name.as_bytes(), false))
    }

    pub fn map(&mut self, address: u64, length: u64, offset: u64, path: &str) -> &mut Self {
        self.put(|to| to.mmap2(&Mapping::new(address, length, offset, path.as_bytes())))
    }

    /// A sample with these user frames, innermost first.
    pub fn sample(&mut self, period: u64, frames: &[u64]) -> &mut Self {
        self.chain(period, &[&[Context::USER.0], frames].concat())
    }

    pub fn chain(&mut self, period: u64, chain: &[u64]) -> &mut Self {
        self.put(|to| to.sample(&SampleFields::new().period(period).callchain(chain)))
    }

    pub fn finish(&mut self) -> Profile {
        std::mem::take(&mut self.profiler).finish()
    }
}

/// A recording of the thread `app`, in which function `n` of `names` holds [`function`]`(n)`.
pub fn with_functions(options: Options, names: &[&str]) -> (Recording, TempDir) {
    let root = TempDir::new().unwrap();
    let lines = (0..)
        .zip(names)
        .map(|(n, name)| format!("{:x} 100 {name}\n", function(n) - 8));
    fs::create_dir(root.path().join("tmp")).unwrap();
    fs::write(
        root.path().join(format!("tmp/perf-{PID}.map")),
        lines.collect::<String>(),
    )
    .unwrap();
    let mut recording = Recording::new(options.root(root.path()));
    recording.name("app").map(0x1000, 0x10_0000, 0, "//anon");
    (recording, root)
}

pub fn function(n: u64) -> u64 {
    0x1008 + n * 0x100
}

pub fn folded(view: &View<'_>) -> Vec<String> {
    let mut text = Vec::new();
    view.write_folded(&mut text).unwrap();
    String::from_utf8(text)
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect()
}

pub fn warning_kinds(profile: &Profile) -> Vec<WarningKind> {
    profile
        .warnings()
        .iter()
        .map(|warning| warning.kind())
        .collect()
}

pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A shared library in a directory of its own. The linker gives it equal addresses and offsets.
pub struct Library {
    pub dir: TempDir,
    pub path: PathBuf,
}

impl Library {
    pub const BASE: u64 = 0x7000_0000_0000;
    pub const BUILD_ID: [u8; 8] = [0xab, 0xcd, 2, 3, 4, 5, 6, 7];

    pub fn build(compiler: &str, source: &str) -> Self {
        Self::build_with(compiler, source, &[])
    }

    pub fn build_with(compiler: &str, source: &str, more: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let path = dir.path().join("lib.so");
        fs::write(dir.path().join("source.c"), source).unwrap();
        let flags = [
            "-g",
            "-O1",
            "-shared",
            "-fPIC",
            "-nostdlib",
            "-Wl,--build-id=0xabcd020304050607",
        ];
        run(Command::new(compiler)
            .current_dir(&dir)
            .args(flags)
            .args(["source.c", "-o", "lib.so"])
            .args(more));
        Self { dir, path }
    }

    pub fn tool(&self, program: &str, arguments: &[&str]) -> String {
        run(Command::new(program).current_dir(&self.dir).args(arguments))
    }

    /// A symbol's offset, by `nm`.
    pub fn offset(&self, symbol: &str) -> u64 {
        let listing = self.tool("nm", &["lib.so"]);
        let line = listing
            .lines()
            .find(|line| line.ends_with(&format!(" {symbol}")))
            .unwrap();
        u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
    }
}

/// The profile of one sample with these offsets in a file.
pub fn profile_of(
    path: &Path,
    build_id: Option<&[u8]>,
    options: Options,
    offsets: &[u64],
) -> Profile {
    let mapping = Mapping::new(
        Library::BASE,
        0x10_0000,
        0,
        path.to_str().unwrap().as_bytes(),
    );
    let mapping = build_id.map_or(mapping, |id| mapping.build_id(id));
    let frames: Vec<_> = offsets
        .iter()
        .map(|offset| Library::BASE + offset)
        .collect();
    Recording::new(options)
        .name("app")
        .put(|to| to.mmap2(&mapping))
        .sample(1, &frames)
        .finish()
}
