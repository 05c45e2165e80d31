//! Decodes records with perfev-record alone: no kernel is needed, so it runs on any system.

use std::error::Error;

use perfev_record::encode::{AttrBuilder, Encoder, Mapping, SampleFields};
use perfev_record::{Context, Endian, Layout, RawRecords, Record, SampleFlag};

/// An attr and its records, as a big-endian machine might have sent them.
fn recording() -> Result<(Vec<u8>, Vec<u8>), Box<dyn Error>> {
    let attr = AttrBuilder::new(1, 0)
        .sample_type(SampleFlag::TID | SampleFlag::TIME | SampleFlag::CALLCHAIN)
        .sample_period(250_000)
        .sample_id_all();
    let (layout, mut records) = (attr.layout(Endian::Big)?, Vec::new());
    let chain = [
        Context::KERNEL.0,
        0xffff_ffff_8100_2040,
        Context::USER.0,
        0x40_1180,
        0x40_1020,
    ];
    let mut encoder = Encoder::new(&layout, &mut records);
    encoder.task(700, 700).time(1000).comm(b"server", true)?;
    encoder
        .time(1200)
        .mmap2(&Mapping::new(0x40_0000, 0x2000, 0, b"/usr/bin/server"))?;
    encoder
        .time(2500)
        .sample(&SampleFields::new().callchain(&chain))?;
    encoder.time(3000).switch_out(true)?;
    Ok((attr.to_bytes(Endian::Big), records))
}

fn main() -> Result<(), Box<dyn Error>> {
    let (attr, records) = recording()?;
    let layout = Layout::from_attr(&attr, Endian::Big)?;
    for raw in RawRecords::new(&records, Endian::Big) {
        let record = layout.parse(raw?)?;
        match record {
            Record::Mmap(map) => println!("{} is mapped at {:#x}", map.filename(), map.addr()),
            Record::Sample(sample) => {
                println!("a sample:");
                for frame in sample.callchain().iter().flat_map(|chain| chain.frames()) {
                    println!("  {:<6} {:#x}", frame.context(), frame.address());
                }
            }
            _ => println!("{record}"),
        }
    }
    Ok(())
}
