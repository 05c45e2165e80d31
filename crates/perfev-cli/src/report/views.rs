//! From a profile to the views that were asked for, or to why there is none.

use anyhow::{Context, Result, bail, ensure};
use perfev_profile::{FunctionPattern, Profile, View, shorten};

use super::filter::Filter;
use crate::terminal::{escape, note, warning};

pub const NO_SWITCHES: &str =
    "the recording has no context switches; make it with `perfev record --off-cpu`";

/// The views that have samples, at least one, with the best default first.
pub fn choose<'p>(
    profile: &'p Profile,
    filter: &Filter,
    is_off_cpu: bool,
) -> Result<Vec<View<'p>>> {
    let mut views = match is_off_cpu {
        true => vec![blocked(profile)?],
        false => sampled(profile, filter)?,
    };
    views.retain(|view| view.samples() > 0);
    let loss = profile.loss();
    match &filter.event {
        _ if !views.is_empty() => {}
        _ if filter.narrows_records() => bail!(filter.nothing_passes(profile.recorded_times())),
        _ if is_off_cpu => bail!("no thread ever blocked ({loss})"),
        Some(event) => bail!("the recording has no samples of {event} ({loss})"),
        None if profile.timelines().is_empty() => bail!("the recording has no samples ({loss})"),
        None => bail!("the recording has no samples ({loss}); --sched shows its context switches"),
    }
    if let Some(function) = filter.only_function() {
        require_function(&views, function)?;
    }
    let narrowed = views.into_iter().map(|view| filter.narrow(view));
    let views: Vec<_> = narrowed.filter(|view| view.samples() > 0).collect();
    ensure!(
        !views.is_empty(),
        filter.nothing_passes(profile.recorded_times())
    );
    Ok(views)
}

fn blocked(profile: &Profile) -> Result<View<'_>> {
    let view = profile.off_cpu().context(NO_SWITCHES)?;
    if !profile.events().any(|event| event.fires_at_switch()) {
        warning(
            "the recording has no stacks at its context switches; these need root, CAP_PERFMON or kernel.perf_event_paranoid <= 1",
        );
    }
    Ok(view)
}

fn sampled<'p>(profile: &'p Profile, filter: &Filter) -> Result<Vec<View<'p>>> {
    let events: Vec<_> = profile.events().collect();
    let wanted = filter.events(&events.iter().map(|event| event.name()).collect::<Vec<_>>())?;
    let mut views = Vec::new();
    for merged in profile.merged_views() {
        if merged.events().iter().all(|&event| wanted[event]) {
            views.push(merged);
        } else {
            let parts = merged.events().iter().filter(|&&event| wanted[event]);
            views.extend(parts.map(|&event| profile.view(event)));
        }
    }
    views.sort_by_key(|view| events[view.events()[0]].fires_at_switch());
    Ok(views)
}

/// Refuses a function that is in no stack, naming those that the user may have meant.
pub fn require_function(views: &[View<'_>], function: &FunctionPattern) -> Result<()> {
    let has_it = |view: &View<'_>| {
        view.clone()
            .filter_under(|frame| function.matches(frame))
            .samples()
            > 0
    };
    if views.iter().any(has_it) {
        return Ok(());
    }
    let typed = function.as_str().to_lowercase();
    let mut similar = views[0].functions();
    similar.retain(|each| each.name.to_lowercase().contains(&typed));
    similar.sort_by_key(|each| std::cmp::Reverse(each.cost.total));
    let similar = similar
        .iter()
        .take(5)
        .map(|each| format!("\n  {}", shorten(&escape(each.name), 96)));
    match similar.collect::<String>() {
        similar if similar.is_empty() => bail!(
            "no stack has the function `{}`; `perfev report --inline` lists them all, and --inline here finds inlined ones",
            function.as_str()
        ),
        similar => bail!(
            "no stack has the function `{}`; similar ones are:{similar}",
            function.as_str()
        ),
    }
}

/// For a merged view, each kind of core's share.
pub fn shares_of_pmus(profile: &Profile, view: &View<'_>) -> Option<String> {
    if view.events().len() < 2 {
        return None;
    }
    let shares = view.events().iter().filter_map(|&index| {
        let event = profile.events().nth(index)?;
        let part = view
            .clone()
            .filter_stacks(|stack| stack.event().is_some_and(|of| std::ptr::eq(of, event)));
        let share = super::grid::percent(part.weight(), view.weight());
        Some(format!(
            "{} {share}",
            escape(event.pmu().unwrap_or(event.name()))
        ))
    });
    Some(shares.collect::<Vec<_>>().join(", "))
}

/// Says what a file that holds only the first view cannot.
pub fn note_omissions(profile: &Profile, views: &[View<'_>]) {
    let first = &views[0];
    if views.len() > 1 {
        let names: Vec<_> = views[1..].iter().map(View::name).collect();
        note(format_args!(
            "showing {}; -e chooses another: {}",
            escape(first.name()),
            escape(&names.join(", "))
        ));
    }
    if let Some(shares) = shares_of_pmus(profile, first) {
        note(format_args!(
            "merged {shares}; -e chooses one by its whole name"
        ));
    }
    if first.stacks().any(|stack| stack.is_still_waiting()) {
        note(first.summary());
    } else if !profile.loss().is_none() {
        warning(profile.loss());
    }
}

/// Says which `dwarf,N` would do, if more than one stack in fifty is cut for want of it.
pub fn advise_on_cut_stacks(profile: &Profile) {
    let samples: u64 = profile.views().map(|view| view.samples()).sum();
    let Some(advice) = profile
        .stack_advice()
        .filter(|advice| advice.cut * 50 > samples)
    else {
        return;
    };
    let problem = format!(
        "{} stacks are deeper than the {} bytes that were copied",
        advice.cut, advice.copied
    );
    let flag = format!("--call-graph dwarf,{}", advice.bytes);
    note(match advice.held * 100 / advice.cut {
        _ if advice.bytes <= advice.copied => {
            format!(
                "{problem}, which is the kernel's limit; build with frame pointers and record with -g"
            )
        }
        0 => format!("{problem}; try {flag}, the kernel's limit, or frame pointers and -g"),
        percent => format!("{problem}; {flag} would hold {percent}% of them"),
    });
}
