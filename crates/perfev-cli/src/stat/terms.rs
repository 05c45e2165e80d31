//! What events' terms and modifiers come to when the events are only counted.

use anyhow::Result;
use perfev::events::{Entry, EventList, Software};
use perfev::record::EventType;
use perfev::{Builder, SampleFlag};

use crate::exit;
use crate::workload::TargetArgs;

/// Completes the events for the target, and refuses what the kernel would take and then ignore.
pub fn settle(events: &mut EventList, target: &TargetArgs) -> Result<()> {
    let mut choices = Vec::new();
    for group in events.groups() {
        let builders = group.entries().iter().filter_map(Entry::builder);
        let mut chosen = builders.filter_map(perfev::Builder::chosen_inherit);
        // The kernel inherits a group whole, so one member's term speaks for all.
        let choice = chosen.next();
        if chosen.any(|other| Some(other) != choice) {
            return Err(exit::usage(format_args!(
                "{group}: a group has either `inherit` or `no-inherit`; take its events apart"
            )));
        }
        choices.extend(group.entries().iter().map(|_| choice));
    }
    for (entry, choice) in events.entries_mut().zip(choices) {
        let name = entry.name().to_owned();
        let Some(builder) = entry.builder_mut() else {
            continue;
        };
        if let Some(cause) = ignored_by_kernel(builder, target) {
            return Err(exit::usage(format_args!("{name}: {cause}")));
        }
        builder.inherit(choice.unwrap_or(!target.no_inherit));
    }
    Ok(())
}

/// For `--all-user` and `--all-kernel`. As in perf the names stay, and a clock counts both modes.
pub fn in_one_mode(mut events: EventList, is_kernel: bool) -> Result<EventList> {
    for entry in events.entries_mut() {
        let (name, has_modifier) = (entry.name().to_owned(), entry.has_mode_modifier());
        let Some(builder) = entry.builder_mut().filter(|builder| !is_clock(builder)) else {
            continue;
        };
        let modes = (
            builder.attr().exclude_user(),
            builder.attr().exclude_kernel(),
        );
        if has_modifier && modes != (is_kernel, !is_kernel) {
            let flag = if is_kernel {
                "--all-kernel"
            } else {
                "--all-user"
            };
            return Err(exit::usage(format_args!(
                "{name} and {flag} differ in their modes; drop one"
            )));
        }
        builder.exclude_user(is_kernel).exclude_kernel(!is_kernel);
    }
    Ok(events)
}

fn ignored_by_kernel(builder: &Builder, target: &TargetArgs) -> Option<&'static str> {
    let attr = builder.attr();
    let is_counted_by_kernel = matches!(
        EventType(attr.event_type()),
        EventType::SOFTWARE | EventType::TRACEPOINT | EventType::BREAKPOINT
    );
    Some(
        if target.is_cpu_wide() && builder.chosen_inherit() == Some(false) {
            "`no-inherit` is for tasks, and CPUs and cgroups count all of theirs; drop the term"
        } else if is_counted_by_kernel && attr.exclude_host() {
            "only a hardware PMU tells guests from the host, so this would count the host; drop `G`"
        } else if is_clock(builder) && attr.exclude_user() {
            "a clock counts user mode whatever its modifiers say; drop them, or count system_time"
        } else if is_clock(builder) && attr.exclude_idle() && target.is_cpu_wide() {
            "a CPU's clock runs while it is idle; drop `I`"
        } else {
            return None;
        },
    )
}

fn is_clock(builder: &Builder) -> bool {
    let code = |builder: &Builder| (builder.attr().event_type(), builder.attr().config());
    let clocks = [Software::CPU_CLOCK, Software::TASK_CLOCK];
    clocks
        .iter()
        .any(|&clock| code(&Builder::new(clock)) == code(builder))
}

/// Settings that reach the kernel, as perf's do, but shape only samples.
pub fn remarks(events: &EventList) -> impl Iterator<Item = String> {
    events.entries().filter_map(|entry| {
        let attr = entry.builder()?.attr();
        let settings = [
            ("period", attr.sample_period() > 0 && !attr.freq()),
            ("freq", attr.freq()),
            ("max-stack", attr.sample_max_stack() > 0),
            ("S", attr.sample_type() & SampleFlag::READ.bits() != 0),
        ];
        let (setting, _) = settings.into_iter().find(|&(_, is_set)| is_set)?;
        let name = entry.name();
        Some(format!(
            "{name}: `{setting}` shapes samples, and stat takes none; see `perfev record`"
        ))
    })
}
