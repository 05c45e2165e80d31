//! What is asked for: metrics by name, formulas, and the top-down tree.

use std::str::FromStr;

use perfev::{Error, Result};

use crate::text::{cite, invalid};

/// Metrics to measure. A [`MetricSet`](crate::MetricSet) opens them.
///
/// It parses from names of metrics or of their groups, and formulas as `name=formula`, with commas
/// or line breaks between:
///
/// ```
/// let list: perfev_metrics::MetricList = "ipc, miss_rate=cache-misses/instructions".parse()?;
/// # Ok::<(), perfev::Error>(())
/// ```
///
/// A [formula](crate::Formula) may use any event, any metric and the list's other formulas. Each
/// event is in the unit that `perfev stat` shows, and `duration_time` is in seconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetricList {
    pub(crate) items: Vec<Item>,
    /// With `None` inside, as deep as can be counted exactly.
    pub(crate) topdown: Option<Option<u32>>,
    pub(crate) has_kernel: bool,
    pub(crate) is_system_wide: bool,
    pub(crate) is_repeatable: bool,
    pub(crate) inherit: Option<bool>,
    pub(crate) counters: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Item {
    Named(String),
    Formula { name: String, text: String },
}

impl MetricList {
    /// The most names and formulas in a list.
    pub const MAX_ITEMS: usize = 4096;

    /// The longest chain of metrics that use one another.
    pub const MAX_NESTING: usize = 32;

    /// A list of no metrics.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds what `text` names and defines. Names are looked up when the list is opened.
    ///
    /// # Errors
    ///
    /// If it has no metric, or defines one twice or under an unfit name.
    pub fn add(&mut self, text: &str) -> Result<&mut Self> {
        let hint = "name one, such as `ipc`, or define one as in `ipc=instructions/cycles`";
        let parts = split(text.trim_start_matches('\u{feff}'));
        if parts.is_empty() {
            return Err(invalid("no metric is named", hint));
        }
        for part in parts {
            if self.items.len() == Self::MAX_ITEMS {
                let cause = format!("the list has more than {} metrics", Self::MAX_ITEMS);
                return Err(invalid(cause, "name fewer"));
            }
            let (name, formula) = part
                .split_once('=')
                .map_or((part, None), |(name, formula)| {
                    (name.trim_end(), Some(formula.to_owned()))
                });
            let is_fit = |c: char| c.is_alphanumeric() || "_.-%".contains(c);
            if name.is_empty() || !name.chars().all(is_fit) {
                return Err(invalid(
                    format!("{} is not a metric's name", cite(name)),
                    hint,
                ));
            }
            let is_same = |item: &Item| matches!(item, Item::Formula { name: other, .. } if other.eq_ignore_ascii_case(name));
            let name = name.to_owned();
            self.items.push(match formula {
                Some(_) if self.items.iter().any(is_same) => {
                    let cause = format!("the metric {} is defined twice", cite(&name));
                    return Err(invalid(cause, "give each a name of its own"));
                }
                Some(text) => Item::Formula { name, text },
                None => Item::Named(name),
            });
        }
        Ok(self)
    }

    /// Adds the top-down tree: two levels if the CPU can count them at once, and otherwise one.
    pub fn topdown(&mut self) -> &mut Self {
        self.topdown = Some(None);
        self
    }

    /// Adds the top-down tree down to this level. Those beyond the second need
    /// [tables](crate::Tables); a tree that cannot go as deep says so.
    pub fn topdown_to(&mut self, level: u32) -> &mut Self {
        self.topdown = Some(Some(level));
        self
    }

    /// Counts kernel mode as well as user mode, which alone is the default.
    pub fn include_kernel(&mut self, include: bool) -> &mut Self {
        self.has_kernel = include;
        self
    }

    /// Sets [`inherit`](perfev::Builder::inherit) on every event, in place of the target's rule.
    pub fn inherit(&mut self, inherit: bool) -> &mut Self {
        self.inherit = Some(inherit);
        self
    }

    /// Says that all of every CPU is counted, which some vendors' formulas ask. A
    /// [`MetricSet`](crate::MetricSet) tells this from its target.
    pub fn system_wide(&mut self, is_system_wide: bool) -> &mut Self {
        self.is_system_wide = is_system_wide;
        self
    }

    /// Lets a [plan](crate::MetricPlan) run the work once for each group of events, in place of
    /// time-sharing them.
    pub fn repeatable(&mut self, is_repeatable: bool) -> &mut Self {
        self.is_repeatable = is_repeatable;
        self
    }

    /// Plans for this many general counters on each core, without asking how many are free.
    pub fn counters(&mut self, count: u32) -> &mut Self {
        self.counters = Some(count);
        self
    }
}

/// Splits at the separators that are not within brackets, quotes or an event's terms.
fn split(text: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut depth, mut quote, mut is_escaped) = (0usize, None, false);
    let mut is_in_slashes = false;
    for (at, c) in text.char_indices() {
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            _ if quote.is_some() => quote = quote.filter(|&quote| quote != c),
            '\\' => is_escaped = true,
            '"' | '\'' | '@' => quote = Some(c),
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.saturating_sub(1),
            '/' => is_in_slashes = !is_in_slashes && opens_terms(&text[start..at], &text[at + 1..]),
            ',' | ';' | '\n' | '\r' if depth == 0 && !is_in_slashes => {
                parts.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    parts.retain(|part| !part.is_empty());
    parts
}

/// Tells the slash of `cpu/event=1,umask=2/` from that of `a=b/c,d=e/f`: a PMU's name is before it,
/// or else a term with a value is first after it.
fn opens_terms(before: &str, after: &str) -> bool {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let pmu = before.rsplit(|c| !is_in_word(c)).next().unwrap_or_default();
    let terms = after.trim_start_matches(is_in_word);
    ["cpu", "cpu_core", "cpu_atom", "cpu_lowpower"].contains(&pmu) || terms.starts_with('=')
}

impl FromStr for MetricList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut list = Self::new();
        list.add(text)?;
        Ok(list)
    }
}
