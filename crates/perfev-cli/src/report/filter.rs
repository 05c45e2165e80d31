//! Which events and threads to show.

use anyhow::{Result, ensure};
use perfev_data::Metadata;
use perfev_profile::Thread;

use crate::terminal::escape;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Only this event, named with or without its modifiers
    #[arg(short, long, value_name = "EVENT")]
    pub event: Option<String>,
    /// Only these processes
    #[arg(short, long, value_name = "PIDS", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(short, long, value_name = "TIDS", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Only threads with these names
    #[arg(long, alias = "comms", value_name = "NAMES", value_delimiter = ',')]
    comm: Vec<String>,
}

impl Filter {
    pub fn keeps_thread(&self, thread: &Thread) -> bool {
        (self.pid.is_empty() || self.pid.contains(&thread.pid()))
            && (self.tid.is_empty() || self.tid.contains(&thread.tid()))
            && (self.comm.is_empty() || self.comm.iter().any(|name| name == thread.name()))
    }

    pub fn narrows_threads(&self) -> bool {
        !(self.pid.is_empty() && self.tid.is_empty() && self.comm.is_empty())
    }

    /// Whether each of the recording's events is wanted. An exact name wins over the same name
    /// with modifiers.
    pub fn events(&self, metadata: &Metadata) -> Result<Vec<bool>> {
        let names: Vec<_> = metadata.events().iter().map(|event| event.name()).collect();
        let Some(wanted) = self.event.as_deref() else {
            return Ok(vec![true; names.len()]);
        };
        let is_exact = names.contains(&wanted);
        let kept: Vec<_> = names
            .iter()
            .map(|&name| name == wanted || (!is_exact && is_variant(name, wanted)))
            .collect();
        ensure!(
            kept.contains(&true),
            "the recording has no event `{wanted}`; it has {}",
            escape(&names.join(", "))
        );
        Ok(kept)
    }
}

/// Whether `name` is `wanted:u`, `wanted/period=1/` or `cpu_core/wanted/`.
fn is_variant(name: &str, wanted: &str) -> bool {
    let in_pmu = name.split_once('/').map(|(_, terms)| terms);
    [Some(name), in_pmu].into_iter().flatten().any(|name| {
        name.strip_prefix(wanted)
            .is_some_and(|rest| rest.starts_with([':', '/', ',']))
    })
}

#[cfg(test)]
mod tests {
    use super::is_variant;

    #[test]
    fn modifiers_and_pmus_do_not_hide_an_event() {
        for name in [
            "cycles:ppp",
            "cycles/period=9/",
            "cpu_atom/cycles/",
            "cpu_core/cycles:ppp/",
        ] {
            assert!(is_variant(name, "cycles"), "{name}");
        }
        assert!(!is_variant("ref-cycles:u", "cycles") && !is_variant("cycles-t", "cycles"));
    }
}
