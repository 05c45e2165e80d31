//! Recordings written from a list of samples, to be read with `--symfs .`.

use std::fs::{self, File};

use perfev_data::record::encode::{AttrBuilder, Encoder, Mapping, SampleFields};
use perfev_data::record::{Context, Endian, RawRecords, SampleFlag};
use perfev_data::{Event, Metadata, Writer};

use super::fixtures::Bench;

/// This many samples of an event, on a CPU, with a stack such as `main;work`. Each has the period
/// 1,000, and the `n`th of these is at 100 + `n` seconds.
pub type Samples<'a> = (usize, usize, u32, &'a str);

impl Bench {
    /// The process `pid` is named `app`.
    pub fn write(&self, file: &str, pid: u32, events: &[&str], samples: &[Samples<'_>]) {
        let fields = SampleFlag::IDENTIFIER | SampleFlag::IP | SampleFlag::TID | SampleFlag::TIME;
        let attr = AttrBuilder::new(0, 0)
            .sample_type(fields | SampleFlag::CPU | SampleFlag::CALLCHAIN)
            .sample_period(1000)
            .sample_id_all();
        let mut metadata = Metadata::new(Endian::NATIVE);
        for (id, &name) in (1..).zip(events) {
            let event = Event::new(name, &attr.to_bytes(Endian::NATIVE), Endian::NATIVE, [id]);
            metadata.add_event(event.unwrap()).unwrap();
        }
        let (layout, mut bytes) = (attr.layout(Endian::NATIVE).unwrap(), Vec::new());
        let mut to = Encoder::new(&layout, &mut bytes);
        to.id(1).task(pid, pid).comm(b"app", true).unwrap();
        to.mmap2(&Mapping::new(0x1000, 1 << 30, 0, b"//anon"))
            .unwrap();
        let mut names = Vec::new();
        for (second, &(count, event, cpu, stack)) in (100..).zip(samples) {
            let addresses = stack.rsplit(';').map(|name| {
                let known = names.iter().position(|&known| known == name);
                0x1008
                    + 0x100
                        * known.unwrap_or_else(|| {
                            names.push(name);
                            names.len() - 1
                        }) as u64
            });
            let chain: Vec<_> = [Context::USER.0].into_iter().chain(addresses).collect();
            let sample = SampleFields::new().ip(chain[1]).callchain(&chain);
            to.id(event as u64 + 1)
                .cpu(cpu)
                .time(second * 1_000_000_000);
            (0..count).for_each(|_| to.sample(&sample).unwrap());
        }
        let lines = (0x10..)
            .zip(names)
            .map(|(at, name)| format!("{at:x}00 100 {name}\n"));
        fs::create_dir_all(self.path("tmp")).unwrap();
        fs::write(
            self.path(&format!("tmp/perf-{pid}.map")),
            lines.collect::<String>(),
        )
        .unwrap();
        let mut writer = Writer::file(File::create(self.path(file)).unwrap(), metadata).unwrap();
        RawRecords::new(&bytes, Endian::NATIVE).for_each(|raw| writer.write(raw.unwrap()).unwrap());
        writer.finish().unwrap();
    }

    pub fn with_samples(events: &[&str], samples: &[Samples<'_>]) -> Self {
        let bench = Self::new();
        bench.write("perf.data", 7, events, samples);
        bench
    }

    /// Half in `alloc`, from two callers; `walk` calls itself.
    pub fn with_program() -> Self {
        Self::with_samples(
            &["cycles"],
            &[
                (4, 0, 0, "main;parse;mem::Pool<int>::alloc"),
                (1, 0, 1, "main;walk;walk;mem::Pool<int>::alloc"),
                (3, 0, 1, "main;walk;walk;walk"),
                (2, 0, 0, "main;parse"),
            ],
        )
    }

    /// A report without its heading.
    pub fn report(&self, options: &str) -> String {
        let text = self.perfev(&format!("report --symfs . {options}"));
        let start = text
            .find("  Total")
            .or(text.find("Self"))
            .map(|at| text[..at].rfind('\n').unwrap() + 1);
        text[start.unwrap_or(0)..].to_owned()
    }
}
