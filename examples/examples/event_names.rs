//! Shows what an event string stands for on this machine: `event_names '{cycles,cs}:k,msr/tsc/'`.

use std::process::ExitCode;

use perfev::events::{Entry, EventList};

fn main() -> ExitCode {
    let text = std::env::args().nth(1);
    let list: EventList = match text
        .as_deref()
        .unwrap_or("{cycles,instructions}:u,faults")
        .parse()
    {
        Ok(list) => list,
        Err(error) => {
            eprintln!("{error:#}");
            return ExitCode::FAILURE;
        }
    };
    for group in list.groups() {
        println!("{group}");
        for builder in group.entries().iter().filter_map(Entry::builder) {
            println!("    {:?}", builder.attr());
        }
    }
    ExitCode::SUCCESS
}
