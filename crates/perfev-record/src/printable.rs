//! Text that cannot command a terminal.

use core::fmt::{self, Write};

/// Displays untrusted text on one line, with escapes such as `\n` and `\u{202e}` in place of the
/// characters that [`escapes`](Self::escapes) names.
///
/// ```
/// use perfev_record::Printable;
///
/// assert_eq!(Printable::new("naïve\n\x1b[2J").to_string(), r"naïve\n\u{1b}[2J");
/// assert_eq!(format!("{:>5}", Printable::new("a\t")), r"  a\t");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Printable<'a>(&'a str);

impl<'a> Printable<'a> {
    /// Wraps `text`.
    #[inline]
    #[must_use]
    pub const fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// Whether a terminal would act on `c`, hide it, break the line at it or reorder the text
    /// around it, or XML would refuse it.
    #[inline]
    #[must_use]
    pub fn escapes(c: char) -> bool {
        if c.is_ascii() {
            return c.is_ascii_control();
        }
        let sets_direction = matches!(
            c,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        let breaks_line = matches!(c, '\u{2028}' | '\u{2029}');
        let is_invisible = matches!(
            c,
            '\u{200b}'..='\u{200d}' | '\u{2060}'..='\u{2065}' | '\u{feff}'
        );
        let is_noncharacter = matches!(c, '\u{fdd0}'..='\u{fdef}' | '\u{fffe}' | '\u{ffff}');
        c.is_control() || sets_direction || breaks_line || is_invisible || is_noncharacter
    }

    /// What is displayed, borrowed unless something needs an escape.
    #[cfg(feature = "alloc")]
    #[must_use]
    pub fn to_cow(self) -> alloc::borrow::Cow<'a, str> {
        if self.0.contains(Self::escapes) {
            alloc::borrow::Cow::Owned(self.chars().collect())
        } else {
            self.0.into()
        }
    }

    fn chars(self) -> impl Iterator<Item = char> + Clone {
        self.0.chars().flat_map(|c| {
            let escape = Self::escapes(c).then(|| c.escape_default());
            let plain = escape.is_none().then_some(c);
            escape.into_iter().flatten().chain(plain)
        })
    }
}

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.contains(Self::escapes) {
            pad(f, self.chars())
        } else {
            f.pad(self.0)
        }
    }
}

/// [`fmt::Formatter::pad`], for text that there may be no allocator to collect.
fn pad(f: &mut fmt::Formatter<'_>, chars: impl Iterator<Item = char> + Clone) -> fmt::Result {
    let chars = chars.take(f.precision().unwrap_or(usize::MAX));
    let spare = f
        .width()
        .map_or(0, |width| width.saturating_sub(chars.clone().count()));
    let before = match f.align() {
        Some(fmt::Alignment::Right) => spare,
        Some(fmt::Alignment::Center) => spare / 2,
        Some(fmt::Alignment::Left) | None => 0,
    };
    let fill = f.fill();
    let fill = |count| core::iter::repeat_n(fill, count);
    let mut padded = fill(before).chain(chars).chain(fill(spare - before));
    padded.try_for_each(|c| f.write_char(c))
}
