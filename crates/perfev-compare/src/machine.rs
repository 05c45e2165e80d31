//! The kind of machine, as far as it decides whether counts can be compared.

use std::collections::BTreeSet;
use std::{env, fmt, fs};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Machine {
    pub(crate) architecture: String,
    pub(crate) cpu: String,
}

impl Machine {
    pub(crate) fn this() -> Self {
        Self {
            architecture: env::consts::ARCH.to_owned(),
            cpu: cpu_of(&fs::read_to_string("/proc/cpuinfo").unwrap_or_default()),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.architecture, self.cpu)
    }
}

/// Every kind of core. The numbers are there since hypervisors give many models one name.
fn cpu_of(cpuinfo: &str) -> String {
    const NAMES: [&str; 4] = ["model name", "cpu", "cpu model", "uarch"];
    const NUMBERS: [&str; 4] = ["cpu family", "model", "CPU implementer", "CPU part"];
    let describe = |core: &str| {
        let fields = || core.lines().filter_map(|line| line.split_once(':'));
        let value = |key: &str| Some(fields().find(|field| field.0.trim() == key)?.1.trim());
        let name = NAMES.into_iter().find_map(value).map(str::to_owned);
        let numbers = NUMBERS.map(|key| Some(format!("{key} {}", value(key)?)));
        let parts: Vec<_> = name
            .into_iter()
            .chain(numbers.into_iter().flatten())
            .collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    };
    let kinds: BTreeSet<_> = cpuinfo.split("\n\n").filter_map(describe).collect();
    match kinds.is_empty() {
        true => "unknown".to_owned(),
        false => Vec::from_iter(kinds).join(" + "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_and_speed_of_cores_do_not_matter_and_their_kinds_do() {
        let x86 = |mhz| {
            format!("cpu family\t: 6\nmodel\t\t: 85\nmodel name\t: Xeon\ncpu MHz\t: {mhz}\n\n")
        };
        assert_eq!(cpu_of(&(x86(1) + &x86(2))), "Xeon, cpu family 6, model 85");
        let arm = |part| format!("CPU implementer\t: 0x41\nCPU part\t: {part}\n\n");
        assert_eq!(
            cpu_of(&(arm("0xd08") + &arm("0xd03"))),
            "CPU implementer 0x41, CPU part 0xd03 + CPU implementer 0x41, CPU part 0xd08"
        );
        assert_eq!(cpu_of(""), "unknown");
    }
}
