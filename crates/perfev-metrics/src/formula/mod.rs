//! One language for the formulas of perf, Intel, Arm and users.

mod parse;

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use perfev::{Error, Result};

/// An arithmetic expression over events, metrics and constants.
///
/// ```
/// let formula: perfev_metrics::Formula = "100 * misses / max(loads, 1)".parse()?;
/// assert_eq!(formula.names(), ["misses", "loads"]);
/// assert_eq!(formula.evaluate(|name| if name == "loads" { 200.0 } else { 3.0 }), 1.5);
/// # Ok::<(), perfev::Error>(())
/// ```
///
/// From the loosest to the tightest, the operators are `A if C else B`; the logical `|`, `^` and
/// `&`; `<`, `>`, `<=`, `>=` and `==`; `+` and `-`; `*`, `/` and `%`; and negation. The functions
/// are `min`, `max`, `d_ratio` (a quotient that is 0 where the divisor is), and of a name
/// `has_event`, `source_count`, `aggr_nr` and `strcmp_cpuid_str`.
///
/// A name is a word that may have dots and colons, or any text in quotes. A backslash protects a
/// character, and `@` stands for `/`, so `cpu@X\,cmask\=1@` is `"cpu/X,cmask=1/"`.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    text: String,
    root: Expr,
}

#[derive(Clone, Debug, PartialEq)]
enum Expr {
    Number(f64),
    Input(Input),
    Negate(Box<Expr>),
    Binary(Operator, Box<[Expr; 2]>),
    /// The condition, and the values for true and false.
    Choice(Box<[Expr; 3]>),
}

/// Something that a formula asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Input {
    pub(crate) question: Question,
    pub(crate) name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Question {
    /// Of an event or a metric.
    Value,
    Constant,
    HasEvent,
    /// How many PMUs' counts are added in the event.
    SourceCount,
    /// How many CPUs' counts are.
    CpuCount,
    IsCpu,
}

const QUESTIONS: [(&str, Question); 4] = [
    ("has_event", Question::HasEvent),
    ("source_count", Question::SourceCount),
    ("aggr_nr", Question::CpuCount),
    ("strcmp_cpuid_str", Question::IsCpu),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Or,
    Xor,
    And,
    Less,
    Greater,
    AtMost,
    AtLeast,
    Equal,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
    Ratio,
}

impl Operator {
    /// No operator turns "no value" into a number.
    fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Or => (a != 0.0 || b != 0.0).into(),
            Self::Xor => ((a != 0.0) != (b != 0.0)).into(),
            Self::And => (a != 0.0 && b != 0.0).into(),
            Self::Less => (a < b).into(),
            Self::Greater => (a > b).into(),
            Self::AtMost => (a <= b).into(),
            Self::AtLeast => (a >= b).into(),
            Self::Equal => (a == b).into(),
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide if b == 0.0 => f64::NAN,
            Self::Ratio if b == 0.0 => 0.0,
            Self::Divide | Self::Ratio => a / b,
            Self::Remainder => a.trunc() % b.trunc(),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
        }
    }
}

impl Formula {
    /// The longest text that parses, in bytes.
    pub const MAX_TEXT: usize = 1 << 20;

    /// The most operators or brackets that may lie around any operand.
    pub const MAX_DEPTH: usize = 200;

    /// Parses a user's formula, in which `cache-misses` and `msr/tsc/` are one name if `is_name`
    /// says so.
    pub(crate) fn parse_with(text: &str, is_name: &dyn Fn(&str) -> bool) -> Result<Self> {
        Ok(Self {
            root: parse::expression(text, is_name)?,
            text: text.trim().to_owned(),
        })
    }

    /// What its value depends on, each once: events and metrics by name, and the rest as in
    /// `#smt_on` and `has_event(slots)`.
    #[must_use]
    pub fn names(&self) -> Vec<String> {
        self.inputs().iter().map(ToString::to_string).collect()
    }

    /// Its value, given those of its [`names`](Self::names). It is NaN after a division by zero,
    /// and wherever a NaN takes part.
    pub fn evaluate(&self, mut value_of: impl FnMut(&str) -> f64) -> f64 {
        let Ok(value) =
            self.try_evaluate(&mut |input| Ok::<_, Infallible>(value_of(&input.to_string())));
        value
    }

    /// A branch that is not taken is not asked for.
    pub(crate) fn try_evaluate<E>(
        &self,
        value_of: &mut dyn FnMut(&Input) -> Result<f64, E>,
    ) -> Result<f64, E> {
        self.root.evaluate(value_of)
    }

    pub(crate) fn inputs(&self) -> Vec<&Input> {
        let (mut inputs, mut pending) = (Vec::new(), vec![&self.root]);
        let mut seen = std::collections::HashSet::new();
        while let Some(expr) = pending.pop() {
            match expr {
                Expr::Number(_) => {}
                Expr::Input(input) => inputs.extend(seen.insert(input).then_some(input)),
                Expr::Negate(operand) => pending.push(operand),
                Expr::Binary(_, operands) => pending.extend(operands.iter().rev()),
                Expr::Choice(parts) => pending.extend(parts.iter().rev()),
            }
        }
        inputs
    }

    /// Puts in what is known before counting, and drops the branches that this rules out.
    pub(crate) fn fold(mut self, known: &mut dyn FnMut(&Input) -> Option<f64>) -> Self {
        self.root.fold(known);
        self
    }

    /// Without the `max(x, 0)` or `min(x, 1)` around it, which would hide an impossible share.
    pub(crate) fn unclamped(mut self) -> Self {
        self.root.unclamp();
        self
    }
}

impl Expr {
    fn evaluate<E>(&self, value_of: &mut dyn FnMut(&Input) -> Result<f64, E>) -> Result<f64, E> {
        Ok(match self {
            Self::Number(value) => *value,
            Self::Input(input) => value_of(input)?,
            Self::Negate(operand) => -operand.evaluate(value_of)?,
            Self::Binary(operator, operands) => operator.apply(
                operands[0].evaluate(value_of)?,
                operands[1].evaluate(value_of)?,
            ),
            Self::Choice(parts) => match parts[0].evaluate(value_of)? {
                unknown if unknown.is_nan() => unknown,
                0.0 => parts[2].evaluate(value_of)?,
                _ => parts[1].evaluate(value_of)?,
            },
        })
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Number(f64::NAN))
    }

    fn fold(&mut self, known: &mut dyn FnMut(&Input) -> Option<f64>) {
        use Expr::Number;
        let folded = match self {
            Number(_) => None,
            Self::Input(input) => known(input).map(Number),
            Self::Negate(operand) => {
                operand.fold(known);
                match **operand {
                    Number(value) => Some(Number(-value)),
                    _ => None,
                }
            }
            Self::Binary(operator, operands) => {
                operands.iter_mut().for_each(|operand| operand.fold(known));
                match (*operator, &**operands) {
                    (_, &[Number(a), Number(b)]) => Some(Number(operator.apply(a, b))),
                    (Operator::And, [Number(0.0), _] | [_, Number(0.0)]) => Some(Number(0.0)),
                    _ => None,
                }
            }
            Self::Choice(parts) => {
                parts.iter_mut().for_each(|part| part.fold(known));
                match parts[0] {
                    Number(0.0) => Some(parts[2].take()),
                    Number(value) if !value.is_nan() => Some(parts[1].take()),
                    _ => None,
                }
            }
        };
        if let Some(folded) = folded {
            *self = folded;
        }
    }

    fn unclamp(&mut self) {
        let Self::Binary(operator, operands) = self else {
            return;
        };
        let ([Self::Number(number), rest] | [rest, Self::Number(number)]) = &mut **operands else {
            return;
        };
        match (*operator, *number) {
            (Operator::Multiply, _) => rest.unclamp(),
            (Operator::Max, 0.0) | (Operator::Min, 1.0) => {
                rest.unclamp();
                *self = rest.take();
            }
            _ => {}
        }
    }
}

/// A hyphen is a minus here, as in the vendors' tables. In a [`MetricList`](crate::MetricList) it
/// may also be part of an event's name.
impl FromStr for Formula {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse_with(text, &|_| false)
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { question, name } = self;
        match QUESTIONS.iter().find(|(_, known)| known == question) {
            Some((function, _)) => write!(f, "{function}({name})"),
            None if *question == Question::Constant => write!(f, "#{name}"),
            None => f.write_str(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn formula(text: &str) -> Formula {
        text.parse().unwrap()
    }

    #[test]
    fn a_dead_branch_needs_no_events() {
        let smt = |input: &Input| (input.question == Question::Constant).then_some(0.0);
        for (text, names) in [
            ("a / 2 if #smt_on else b", &["b"][..]),
            ("a if #smt_on < 1 else b", &["a"]),
            ("a if #smt_on & c > 1 else b", &["b"]),
            ("a if c else b", &["c", "a", "b"]),
        ] {
            assert_eq!(formula(text).fold(&mut { smt }).names(), names, "{text}");
        }
    }

    #[test]
    fn only_the_outer_clamp_goes() {
        for (text, value) in [
            ("max(0, x)", -3.0),
            ("100 * (max(x, 0))", -300.0),
            ("min(max(-x, 0), 1)", 3.0),
            ("1 + max(x, 0)", 1.0),
            ("max(x, 2)", 2.0),
        ] {
            assert_eq!(
                formula(text).unclamped().evaluate(|_| -3.0),
                value,
                "{text}"
            );
        }
    }

    #[test]
    fn a_hyphen_or_slash_joins_only_what_is_a_name() {
        let known = [
            "cache-misses",
            "L1-dcache-loads",
            "msr/tsc/",
            "cpu/event=1/u",
        ];
        let is_name = |name: &str| known.contains(&name);
        for (text, names) in [
            (
                "cache-misses/instructions",
                &["cache-misses", "instructions"][..],
            ),
            ("cycles-cache-misses-1", &["cycles", "cache-misses"]),
            ("L1-dcache-loads-stores", &["L1-dcache-loads", "stores"]),
            ("a/b/c", &["a", "b", "c"]),
            ("msr/tsc//cycles", &["msr/tsc/", "cycles"]),
            ("cpu/event=1/u*2", &["cpu/event=1/u"]),
        ] {
            let formula = Formula::parse_with(text, &is_name).unwrap();
            assert_eq!(formula.names(), names, "{text}");
        }
    }
}
