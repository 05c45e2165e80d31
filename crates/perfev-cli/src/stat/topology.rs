//! The core and the socket of a CPU, named as perf names them.

use std::fs;

use anyhow::{Context, Result};

use super::counters::Split;

/// `[socket, die, core]`, of which a socket has only the first.
pub type Position = [u32; 3];

pub fn position(cpu: u32, split: Split) -> Result<Position> {
    let read = |name: &str| -> Result<u32> {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/{name}");
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
        // It is -1 where the firmware does not say.
        Ok(text.trim().parse().unwrap_or(0))
    };
    let socket = read("physical_package_id")?;
    Ok(match split {
        Split::PerCore => [socket, read("die_id").unwrap_or(0), read("core_id")?],
        _ => [socket, 0, 0],
    })
}

/// What it is, and its name.
pub fn describe([socket, die, core]: Position, split: Split) -> (&'static str, String) {
    match split {
        Split::PerCore => ("core", format!("S{socket}-D{die}-C{core}")),
        _ => ("socket", format!("S{socket}")),
    }
}
