//! `perfev list`.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use perfev::events::{self, Listed, Source};
use perfev_metrics::{KnownMetric, Tables, VendorEvent};
use regex_lite::RegexBuilder;
use serde_json::{Value, json};

use crate::terminal::{self, Colour, escape};

const EXAMPLES: &str = "\
Examples:
  perfev list              Every event and metric that this machine has
  perfev list fault        Those whose name contains a word
  perfev list 'sched:*'    Those that match a wildcard
  perfev list sw           One kind: hw, sw, cache, pmu, tracepoint, tool, vendor, metric or metricgroup";

const KINDS: [&str; 9] = [
    "hw",
    "sw",
    "cache",
    "pmu",
    "tracepoint",
    "tool",
    "vendor",
    "metric",
    "metricgroup",
];

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Part of a name, a wildcard, a group of metrics, or a kind
    #[arg(value_name = "PATTERN")]
    patterns: Vec<String>,

    /// Print one JSON object per event, and per metric that a pattern asks for
    #[arg(short, long)]
    json: bool,
}

#[derive(Clone, Copy, Debug)]
enum Item<'a> {
    Event(&'a Listed),
    Vendor(&'a VendorEvent),
    Metric(&'a KnownMetric),
    Group(&'a str),
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let catalog = events::available();
    let tables = Tables::current().inspect_err(|error| terminal::warning(error));
    let (vendors, metrics) =
        tables.map_or_else(|_| Default::default(), |it| (it.events(), it.metrics()));
    let groups: BTreeSet<_> = metrics.iter().flat_map(KnownMetric::groups).collect();
    let mut more: Vec<_> = vendors.iter().map(Item::Vendor).collect();
    // Scripts pass each name of the plain list to -e.
    if !args.json || !args.patterns.is_empty() {
        more.extend(metrics.iter().map(Item::Metric));
        more.extend(groups.into_iter().map(|group| Item::Group(group)));
    }
    let mut chosen = Vec::new();
    if args.patterns.is_empty() {
        chosen.extend(catalog.events().iter().map(Item::Event).chain(more.clone()));
    }
    for pattern in &args.patterns {
        chosen.extend(catalog.matching(pattern).map(Item::Event));
        chosen.extend(more.iter().copied().filter(matcher(pattern)));
    }
    let mut seen = HashSet::new();
    chosen.retain(|item| seen.insert(item.identity()));

    let colour = Colour::of(&io::stdout());
    let mut out = BufWriter::new(io::stdout().lock());
    for item in &chosen {
        match args.json {
            true => writeln!(out, "{}", item.as_json())?,
            false => writeln!(out, "{}", item.as_text(colour))?,
        }
    }
    out.flush()?;
    if args.patterns.is_empty() || chosen.is_empty() {
        for gap in catalog.gaps() {
            terminal::note(format_args!("not listed: {gap}"));
        }
    }
    if chosen.is_empty() {
        bail!(
            "no event matches {:?}; `perfev list` shows all",
            args.patterns.join(" ")
        );
    }
    Ok(ExitCode::SUCCESS)
}

/// Chooses among vendors' events and metrics as the catalogue does among its own.
fn matcher(pattern: &str) -> impl Fn(&Item<'_>) -> bool {
    let kind = KINDS
        .into_iter()
        .find(|kind| kind.eq_ignore_ascii_case(pattern));
    let mut expression = regex_lite::escape(pattern);
    if pattern.contains(['*', '?', '[']) {
        let swaps = [
            (r"\*", ".*"),
            (r"\?", "."),
            (r"\[!", "[^"),
            (r"\[", "["),
            (r"\]", "]"),
            (r"\-", "-"),
        ];
        let swapped = swaps
            .iter()
            .fold(expression, |text, (from, to)| text.replace(from, to));
        expression = format!("^{swapped}$");
    }
    let expression = RegexBuilder::new(&expression)
        .case_insensitive(true)
        .build()
        .ok();
    move |item| match (kind, item) {
        (Some(kind), _) => item.kind() == kind,
        (_, Item::Metric(it))
            if it
                .groups()
                .iter()
                .any(|group| group.eq_ignore_ascii_case(pattern)) =>
        {
            true
        }
        _ => expression
            .as_ref()
            .is_some_and(|it| it.is_match(item.name())),
    }
}

impl<'a> Item<'a> {
    fn name(self) -> &'a str {
        match self {
            Self::Event(event) => event.name(),
            Self::Vendor(event) => event.name(),
            Self::Metric(metric) => metric.name(),
            Self::Group(name) => name,
        }
    }

    /// A metric may have the name of an event, and be there for each kind of core.
    fn identity(self) -> (&'a str, &'a str) {
        match self {
            Self::Event(_) | Self::Vendor(_) => (self.name(), ""),
            Self::Metric(metric) => (self.name(), metric.core_kind().unwrap_or("metric")),
            Self::Group(name) => (name, "group"),
        }
    }

    /// The word that chooses it as a pattern.
    fn kind(self) -> &'static str {
        match self {
            Self::Event(event) => match event.source() {
                Source::Hardware => "hw",
                Source::Software => "sw",
                Source::Cache => "cache",
                Source::Pmu => "pmu",
                Source::Tracepoint => "tracepoint",
                Source::Tool => "tool",
                _ => "other",
            },
            Self::Vendor(_) => "vendor",
            Self::Metric(_) => "metric",
            Self::Group(_) => "metricgroup",
        }
    }

    fn as_text(self, colour: Colour) -> String {
        let (aliases, mut source, unit, summary) = match self {
            Self::Event(it) => (it.aliases(), it.source().to_string(), it.unit(), ""),
            Self::Vendor(it) => (
                &[][..],
                format!("Vendor's event, on {}", it.pmus().join(" and ")),
                "",
                it.summary(),
            ),
            Self::Metric(it) => {
                let kind = it.core_kind().map(|kind| format!(", on {kind}"));
                (
                    &[][..],
                    format!("Metric{}", kind.unwrap_or_default()),
                    it.unit(),
                    it.summary(),
                )
            }
            Self::Group(_) => (&[][..], "Group of metrics".to_owned(), "", ""),
        };
        if !unit.is_empty() {
            source += &format!(", in {unit}");
        }
        let names = [&[self.name()], aliases].concat().join(" OR ");
        let source = colour.paint(terminal::DIM, format!("[{}]", escape(&source)));
        format!("  {:50} {source} {}", escape(&names), escape(summary))
            .trim_end()
            .to_owned()
    }

    fn as_json(self) -> Value {
        let mut object =
            json!({"name": self.name(), "aliases": [], "kind": self.kind(), "unit": ""});
        match self {
            Self::Event(event) => {
                object["aliases"] = json!(event.aliases());
                object["unit"] = json!(event.unit());
            }
            Self::Vendor(event) => {
                object["pmus"] = json!(event.pmus());
                object["description"] = json!(event.description());
            }
            Self::Metric(metric) => {
                object["unit"] = json!(metric.unit());
                object["core-kind"] = json!(metric.core_kind());
                object["groups"] = json!(metric.groups());
                object["formula"] = json!(metric.formula());
                object["description"] = json!(metric.description());
            }
            Self::Group(_) => {}
        }
        object
    }
}
