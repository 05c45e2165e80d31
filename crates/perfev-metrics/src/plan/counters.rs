//! Which counters an event can use, and which are free.

use perfev::record::EventType;
use perfev::{Attr, Builder, Group};

use super::pack::{CYCLE_COUNTER, GENERAL, INSTRUCTION_COUNTER, Need, Register};
use crate::cpu::Cpu;
use crate::machine::{Kind, Machine};

/// Intel's code for `slots`.
pub(super) const SLOTS: u64 = 0x400;

/// What nearly every PMU has, for one that cannot be asked.
pub(super) const FEW: u32 = 4;

/// Two general counters, and the fixed ones that no watchdog takes.
pub(super) const SURELY_FREE: u64 = !(GENERAL | INSTRUCTION_COUNTER | CYCLE_COUNTER) | 0b11;

/// Whether it is one of the shares in Intel's metrics register, which only `slots` can lead.
pub(super) fn is_register_share(attr: &Attr, cpu: &Cpu) -> bool {
    cpu.is_intel() && !is_generic(attr) && attr.config() & !0x700 == 0x8000
}

fn is_generic(attr: &Attr) -> bool {
    [EventType::HARDWARE, EventType::HW_CACHE].contains(&EventType(attr.event_type()))
}

/// `listed` is the general counters that a table allows it.
pub(super) fn need(attr: &Attr, kind: &Kind, listed: Option<u32>) -> Need {
    let (config, is_intel) = (attr.config(), kind.cpu.is_intel());
    let is_arm = kind.cpu.arm_part().is_some();
    let mut need = Need {
        counters: listed.map_or(GENERAL, u64::from),
        ..Need::default()
    };
    match (EventType(attr.event_type()), config as u32) {
        (EventType::HARDWARE, 0) => need.counters |= CYCLE_COUNTER,
        (EventType::HARDWARE, 1) => need.counters |= INSTRUCTION_COUNTER,
        (EventType::HARDWARE, 9) if is_intel => need.counters = fixed_counter(0x300),
        (EventType::HARDWARE, _) => {}
        (EventType::HW_CACHE, code) if is_intel => {
            // The last level and the node are counted as offcore responses.
            let is_offcore = [2, 6].contains(&(code & 0xff));
            need.register = is_offcore.then_some(Register::Offcore(code.into()));
            need.counters = 0xf;
        }
        (EventType::HW_CACHE, _) => {}
        _ if is_arm && config == 0x11 => need.counters |= CYCLE_COUNTER,
        _ if is_intel => return intel(attr, kind, listed),
        // From family 17h on, the kernel gives the event for retired flops a pair of counters.
        _ => need.is_paired = kind.cpu.zen().is_some() && config & 0xf_0000_00ff == 3,
    }
    need
}

/// Intel numbers its fixed counters from 1 in the unit mask of event 0.
fn fixed_counter(config: u64) -> u64 {
    1 << (31 + (config >> 8 & 0xf))
}

fn intel(attr: &Attr, kind: &Kind, listed: Option<u32>) -> Need {
    let (config, extra) = (attr.config(), attr.config1());
    let (event, umask) = (config & 0xff, config >> 8 & 0xff);
    // Without a table, take the large cores' narrowest rule: see arch/x86/events/intel/core.c.
    let is_small_core = kind.pmu == "cpu_atom" || kind.pmu == "cpu_lowpower";
    let is_free = is_small_core
        || matches!(event, 0x0d | 0x0e | 0x2e | 0x3c | 0x71..=0x74 | 0x9c | 0xa6 | 0xad | 0xc0..=0xc7)
        || matches!((event, umask), (0xa3, 0x04 | 0x10 | 0x14));
    let general = listed.map_or(if is_free { GENERAL } else { 0xf }, u64::from);
    let counters = match config {
        _ if is_register_share(attr, &kind.cpu) => 1 << (48 + (umask & 7)),
        0xc0 => GENERAL | INSTRUCTION_COUNTER,
        0x3c => GENERAL | CYCLE_COUNTER,
        _ if event == 0 && (1..16).contains(&umask) => fixed_counter(config),
        _ => general,
    };
    let register = match event {
        _ if extra == 0 => None,
        0xcd | 0xd0 => Some(Register::LoadLatency(extra)),
        0xad | 0xc2 | 0xc6 => Some(Register::Frontend(extra)),
        _ => Some(Register::Offcore(extra)),
    };
    Need {
        counters,
        is_paired: false,
        register,
    }
}

/// The mask of `count` general counters, with the fixed ones that are usually free.
pub(super) fn assumed(machine: &Machine, kind: &Kind, count: u32) -> u64 {
    let general = (1 << count.clamp(1, 32)) - 1;
    let fixed = match kind.cpu {
        _ if kind.cpu.is_intel() => !GENERAL,
        Cpu::Arm { .. } => CYCLE_COUNTER,
        _ => 0,
    };
    let watchdog = if machine.has_watchdog() {
        CYCLE_COUNTER
    } else {
        0
    };
    general | fixed & !watchdog
}

/// Finds the free counters by filling them. The kernel checks a group against an empty PMU, so one
/// that opens may still never run beside the NMI watchdog or another pinned event.
pub(super) fn probe(machine: &Machine, kind: &Kind) -> Option<u64> {
    let event = |config| {
        let terms = [("config".to_owned(), config)];
        machine
            .encode(&kind.pmu, None, &terms)
            .ok()
            .map(Builder::new)
    };
    // Mispredicted branches, which any general counter takes and no fixed one.
    let filler = match kind.cpu {
        _ if kind.cpu.is_intel() => event(0xc5)?,
        Cpu::X86 { .. } => event(0xc3)?,
        Cpu::Arm { .. } => event(0x10)?,
        Cpu::Unknown => Builder::new(perfev::events::Hardware::BRANCH_MISSES),
    };
    let mut group = filler.clone().pinned(true).build_group().ok()?;
    let mut count = 1;
    while count < 32 && group.add(&filler).is_ok() {
        if !finds_room(&mut group) {
            return Some(assumed(machine, kind, count) & !(CYCLE_COUNTER | INSTRUCTION_COUNTER));
        }
        count += 1;
    }
    let mut free = assumed(machine, kind, count);
    let fixed = match kind.cpu {
        Cpu::Arm { .. } => &[(CYCLE_COUNTER, 0x11)][..],
        _ => &[(INSTRUCTION_COUNTER, 0xc0), (CYCLE_COUNTER, 0x3c)],
    };
    for &(counter, config) in fixed {
        if free & counter != 0 && !(group.add(&event(config)?).is_ok() && finds_room(&mut group)) {
            free &= !counter;
        }
    }
    Some(free)
}

/// A pinned group without room cannot be read. On another kind of core it just waits.
fn finds_room(group: &mut Group) -> bool {
    let is_readable = group.enable().is_ok() && group.reading().is_ok();
    group.disable().is_ok() && is_readable
}
