use std::ops::Range;
use std::{fmt, io};

use crate::event::text::{cite, nearest, printable};
use crate::{Error, ErrorKind};

/// What is wrong with an event string, and where.
///
/// It displays as one line. With `{:#}` two more lines point at the place:
///
/// ```
/// let error = "cs,page-fualts".parse::<perfev::events::EventList>().unwrap_err();
/// assert_eq!(format!("{error:#}"), "\
/// unknown event `page-fualts`; did you mean `page-faults`?
///   cs,page-fualts
///      ^^^^^^^^^^^");
/// ```
///
/// Control characters of the string are shown as escapes.
#[derive(Clone)]
pub struct ParseEventError(Box<Details>);

#[derive(Clone)]
struct Details {
    cause: Error,
    span: Range<usize>,
    word: String,
    suggestion: Option<String>,
    /// The two lines that point at the word.
    picture: String,
}

/// A [`ParseEventError`] that does not have its text yet.
pub(super) struct Mistake {
    span: Range<usize>,
    cause: Error,
    suggestion: Option<String>,
}

pub(super) type Parsed<T> = Result<T, Mistake>;

impl Mistake {
    pub(super) fn new(
        span: &Range<usize>,
        reason: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self::at(span, Error::invalid(reason, hint))
    }

    pub(super) fn at(span: &Range<usize>, cause: Error) -> Self {
        Self {
            span: span.clone(),
            cause,
            suggestion: None,
        }
    }

    /// Suggests the nearest of `known` in place of the hint, if one is near `word`.
    pub(super) fn near(mut self, word: &str, known: &[String]) -> Self {
        self.suggestion = nearest(word, known);
        if let Some(name) = &self.suggestion {
            self.cause = self
                .cause
                .with_hint(format!("did you mean {}?", cite(name)));
        }
        self
    }

    pub(super) fn has_suggestion(&self) -> bool {
        self.suggestion.is_some()
    }

    pub(super) fn within(self, text: &str) -> ParseEventError {
        const CONTEXT: usize = 40;
        let Self {
            span,
            cause,
            suggestion,
        } = self;
        let start = text[..span.start]
            .char_indices()
            .nth_back(CONTEXT)
            .map_or(0, |(at, _)| at);
        let clip = |text: &str| match text.char_indices().nth(2 * CONTEXT) {
            Some((end, _)) => printable(&text[..end]) + "...",
            None => printable(text),
        };
        let before = format!(
            "{}{}",
            if start > 0 { "..." } else { "" },
            printable(&text[start..span.start])
        );
        let word = clip(&text[span.clone()]);
        let picture = format!(
            "\n  {before}{word}{}\n  {}{}",
            clip(&text[span.end..]),
            " ".repeat(before.chars().count()),
            "^".repeat(word.chars().count().max(1)),
        );
        let word = text[span.clone()].to_owned();
        ParseEventError(Box::new(Details {
            cause,
            span,
            word,
            suggestion,
            picture,
        }))
    }
}

impl ParseEventError {
    /// An error that says of all of `text` that it `reason`.
    pub(in crate::spec) fn whole(text: &str, reason: &str, hint: &str) -> Self {
        Mistake::new(&(0..text.len()), format!("{} {reason}", cite(text)), hint).within(text)
    }

    /// [`InvalidInput`](ErrorKind::InvalidInput) for a string that is wrong on any machine, or has a
    /// name that is unknown here. Other kinds say what this machine lacks: a PMU, an event, a
    /// tracepoint, tracefs, or the permission to read that.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.0.cause.kind()
    }

    /// The bytes of the string that are at fault. It is empty where something is missing.
    #[must_use]
    pub fn span(&self) -> Range<usize> {
        self.0.span.clone()
    }

    /// Those bytes, unescaped.
    #[must_use]
    pub fn word(&self) -> &str {
        &self.0.word
    }

    /// What the word may be a slip for.
    #[must_use]
    pub fn suggestion(&self) -> Option<&str> {
        self.0.suggestion.as_deref()
    }

    /// What is wrong, without the hint.
    #[must_use]
    pub fn reason(&self) -> &str {
        self.0.cause.reason()
    }

    /// The way to fix it.
    #[must_use]
    pub fn hint(&self) -> Option<&str> {
        self.0.cause.hint()
    }
}

impl fmt::Display for ParseEventError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let picture = if f.alternate() { &*self.0.picture } else { "" };
        write!(f, "{}{picture}", self.0.cause)
    }
}

/// Shows the whole message, since this is what `main` and `unwrap` print.
impl fmt::Debug for ParseEventError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}{}", self.0.cause, self.0.picture)
    }
}

impl std::error::Error for ParseEventError {}

impl From<ParseEventError> for Error {
    fn from(error: ParseEventError) -> Self {
        error.0.cause
    }
}

impl From<ParseEventError> for io::Error {
    fn from(error: ParseEventError) -> Self {
        Error::from(error).into()
    }
}
