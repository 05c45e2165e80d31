//! Sums a recording's samples by event and thread name, with perfev-data alone. It runs on any OS.
//!
//! ```sh
//! cargo run --example read_recording --features data -- perf.data
//! ```

use std::collections::{BTreeMap, HashMap};
use std::error::Error;

use perfev_data::Reader;
use perfev_data::record::Record;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os()
        .nth(1)
        .ok_or("give the path of a recording")?;
    let mut reader = Reader::open(path)?;

    // Records come in time order, so each sample finds the name its thread had then.
    let mut names = HashMap::<u32, String>::new();
    let mut samples = BTreeMap::<(String, String), u64>::new();
    while let Some(entry) = reader.next_entry()? {
        match (entry.record(), entry.event()) {
            (Record::Comm(comm), _) => _ = names.insert(comm.tid(), comm.name().to_string()),
            (Record::Fork(fork), _) => {
                let inherited = names.get(&fork.ptid()).cloned();
                names.extend(inherited.map(|name| (fork.tid(), name)));
            }
            (Record::Sample(sample), Some(event)) => {
                let thread = sample
                    .tid()
                    .and_then(|tid| names.get(&tid))
                    .map_or("?", String::as_str);
                *samples
                    .entry((event.name().to_owned(), thread.to_owned()))
                    .or_default() += 1;
            }
            _ => {}
        }
    }

    for ((event, thread), count) in samples {
        println!("{count:>10}  {thread:<16}  {}", event.escape_debug());
    }
    for warning in reader.warnings() {
        eprintln!("warning: {warning}");
    }
    Ok(())
}
