//! Prints the fields of each hit of a tracepoint in a command. It needs tracefs, and usually root:
//! `tracepoint syscalls:sys_enter_write ls /`.

use std::error::Error;
use std::process::Command;

use perfev::events::Tracepoint;
use perfev::record::Endian;
use perfev::{Builder, HeldCommand, Record, SampleFlag, Wake};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let (Some(name), Some(program)) = (arguments.next(), arguments.next()) else {
        return Err("usage: tracepoint SUBSYSTEM:EVENT COMMAND [ARGUMENT...]".into());
    };
    let tracepoint = Tracepoint::with_name(name)?;
    let format = tracepoint.format()?;

    let mut command = Command::new(program);
    command.args(arguments);
    let held = HeldCommand::spawn(command)?;
    let mut sampler = Builder::new(tracepoint)
        .target(held.target())
        .sample_period(1)
        .sample(SampleFlag::RAW)
        .build_sampler(256 << 10)?;
    let mut child = held.release()?;

    while sampler.wait(None)? != Wake::Ended {
        for record in sampler.batch().records() {
            if let Record::Sample(sample) = record? {
                let data = sample.raw_data().unwrap_or_default();
                println!("{}", format.decode(data, Endian::NATIVE)?);
            }
        }
    }
    child.wait()?;
    println!("{} hits were lost", sampler.lost()?);
    Ok(())
}
