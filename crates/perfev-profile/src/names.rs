//! Long C++ and Rust names, as people read and type them.

use std::borrow::Cow;

use crate::symbols::Frame;

const GAP: char = '…';
/// Template arguments nested deeper than this are the first to go, all at once.
const LEVELS: usize = 6;
/// Fewer characters of a list of arguments say nothing.
const LEAST_KEPT: usize = 6;

/// Shortens a function's name to at most `width` characters, keeping what says most.
///
/// The middle of its template arguments goes first, innermost first; then its leading path.
///
/// ```
/// use perfev_profile::shorten;
///
/// let name = "std::vector<std::pair<long, double>, std::allocator<char> >::push_back";
/// assert_eq!(shorten(name, 56), "std::vector<std::pair<…>, std::allocator<…> >::push_back");
/// assert_eq!(shorten(name, 25), "std::vector<…>::push_back");
/// assert_eq!(shorten(name, 12), "…::push_back");
/// ```
#[must_use]
pub fn shorten(name: &str, width: usize) -> Cow<'_, str> {
    let length = |text: &str| text.chars().count();
    if name.len() <= width || length(name) <= width {
        return name.into();
    }
    for level in (0..LEVELS).rev() {
        let (bare, gaps) = elide(name, level, 0);
        if let Some(spare) = width.checked_sub(length(&bare)) {
            let keep = Some(spare / gaps.max(1)).filter(|&keep| keep >= LEAST_KEPT);
            return elide(name, level, keep.unwrap_or(0)).0.into();
        }
    }
    let brief = brief(name);
    if length(&brief) <= width {
        return brief.into();
    }
    let tails = || separators(&brief).map(|at| &brief[at..]);
    if let Some(tail) = tails().find(|tail| !tail.starts_with("::<") && length(tail) < width) {
        return format!("{GAP}{tail}").into();
    }
    let last = tails().filter(|tail| !tail.starts_with("::<")).last();
    let last = last
        .map_or(&*brief, |tail| &tail[2..])
        .replace("::<…>", "")
        .replace("<…>", "");
    let last = last.trim_end().to_owned();
    if length(&last) <= width {
        return last.into();
    }
    let head = last.chars().take(width.saturating_sub(1));
    head.chain((width > 0).then_some(GAP))
        .collect::<String>()
        .into()
}

/// Without template arguments, and without the paths in `<path::Type as path::Trait>`.
pub(crate) fn brief(name: &str) -> String {
    let bare = elide(name, 0, 0).0;
    let (mut brief, mut depth) = (String::new(), 0_usize);
    for (at, c, step) in brackets(&bare) {
        depth = depth.saturating_add_signed(step);
        brief.push(c);
        if depth > 0 && brief.ends_with("::") && !bare[at..].starts_with(":<") {
            let path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
            brief.truncate(brief.trim_end_matches(path).len());
        }
    }
    brief
}

/// Each character, with 1 if it opens angle brackets and -1 if it closes them.
fn brackets(name: &str) -> impl Iterator<Item = (usize, char, isize)> {
    name.char_indices().map(|(at, c)| {
        let before = &name[..at];
        let is_operator = || {
            let stem = before.strip_suffix(c).or(before.strip_suffix("<="));
            stem.unwrap_or(before).ends_with("operator")
        };
        let step = match c {
            '<' if !is_operator() => 1,
            '>' if !is_operator() && !before.ends_with('-') => -1,
            _ => 0,
        };
        (at, c, step)
    })
}

/// Where `::` stands outside all brackets.
fn separators(name: &str) -> impl Iterator<Item = usize> {
    let mut depth = 0_usize;
    brackets(name).filter_map(move |(at, c, step)| {
        depth = depth.saturating_add_signed(step + isize::from(c == '(') - isize::from(c == ')'));
        (depth == 0 && name[at..].starts_with("::")).then_some(at)
    })
}

/// Keeps `keep` characters of each list of arguments that is inside `level` others. Also gives the
/// number of gaps.
fn elide(name: &str, level: usize, keep: usize) -> (String, usize) {
    let (mut text, mut gaps, mut copied) = (String::new(), 0, 0);
    // Where each open bracket is, if it holds arguments.
    let (mut open, mut depth) = (Vec::new(), 0);
    for (at, _, step) in brackets(name).filter(|&(_, _, step)| step != 0) {
        if step > 0 {
            // Rust's `<Type as Trait>` and `<impl Type>` say whose function it is.
            let holds_arguments = at > 0 && !name[at..].starts_with("<impl ");
            open.push(holds_arguments.then_some(at + 1));
            depth += usize::from(holds_arguments);
        } else if let Some(Some(start)) = open.pop() {
            depth -= 1;
            let arguments = &name[start..at];
            if depth == level && arguments.chars().nth(keep + 1).is_some() {
                let is_plain = |c: &char| !"<>".contains(*c);
                let head = arguments
                    .chars()
                    .take(keep.div_ceil(2))
                    .take_while(is_plain);
                let tail = arguments.chars().rev().take(keep / 2).take_while(is_plain);
                let tail = &arguments[arguments.len() - tail.map(char::len_utf8).sum::<usize>()..];
                text += &name[copied..start];
                text.extend(head.chain([GAP]));
                text += tail.trim_end();
                (copied, gaps) = (at, gaps + 1);
            }
        }
    }
    (text + &name[copied..], gaps)
}

/// A function as someone would type it: its whole name, or the end of its path, with or without
/// template arguments. `*`, and the `…` of a [shortened](shorten) name, stand for any text.
///
/// `push`, `Vec::push` and `alloc::vec::*` all match `alloc::vec::Vec<T,A>::push`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionPattern(String);

impl FunctionPattern {
    /// A pattern from its text. Blanks around it, and a `()` after it, are left out.
    #[must_use]
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        let bare = text
            .strip_suffix("()")
            .filter(|bare| !bare.ends_with("operator"));
        Self(bare.unwrap_or(text).to_owned())
    }

    /// The patterns of a list, parted by the commas that are outside brackets.
    pub fn list(text: &str) -> impl Iterator<Item = Self> {
        let mut depth = 0_usize;
        let commas = brackets(text).filter_map(move |(at, c, step)| {
            let step = step + isize::from(c == '(') - isize::from(c == ')');
            depth = depth.saturating_add_signed(step);
            (c == '\n' || (c == ',' && depth == 0)).then_some(at)
        });
        let mut start = 0;
        commas
            .chain([text.len()])
            .map(move |end| Self::new(&text[std::mem::replace(&mut start, end + 1)..end]))
            .filter(|pattern| !pattern.0.is_empty())
    }

    /// Its text.
    #[must_use]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the frame is in such a function.
    #[must_use]
    pub fn matches(&self, frame: &Frame) -> bool {
        let (name, plain) = (frame.function(), frame.plain_function());
        self.matches_name(name) || (name != plain && self.matches_name(plain))
    }

    fn matches_name(&self, name: &str) -> bool {
        let ends = |name: &str| {
            let starts = separators(name).map(|at| at + 2);
            [0].into_iter()
                .chain(starts)
                .any(|at| self.is_all_of(&name[at..]))
        };
        if ends(name) {
            return true;
        }
        // Most names lack the pattern's last word, and need no second look.
        let word = self
            .0
            .rsplit(|c: char| !c.is_alphanumeric())
            .find(|word| !word.is_empty());
        name.contains('<') && name.contains(word.unwrap_or_default()) && {
            let brief = brief(name);
            let bare = without_arguments(&brief);
            // `<Type as Trait>::method` is also `Type::method`.
            let of_type = bare.strip_prefix('<').and_then(|rest| {
                let (owner, method) = rest.split_once(">::")?;
                Some(format!("{}::{method}", owner.split(" as ").next()?))
            });
            ends(&brief) || ends(bare.trim_end()) || of_type.is_some_and(|name| ends(&name))
        }
    }

    fn is_all_of(&self, name: &str) -> bool {
        if name == self.0 || self.0.ends_with("operator*") {
            return name == self.0;
        }
        let mut parts = self.0.split(['*', GAP]);
        let rest = name.strip_prefix(parts.next().unwrap_or_default());
        let Some(last) = parts.next_back() else {
            return false;
        };
        let rest =
            rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)));
        rest.is_some_and(|rest| rest.ends_with(last))
    }
}

/// Of a brief name, whose arguments are one character each.
fn without_arguments(brief: &str) -> String {
    let mut bare = String::new();
    for c in brief.chars() {
        bare.push(c);
        let mut back = bare.chars().rev();
        if let (Some('>'), Some(argument), Some('<')) = (back.next(), back.next(), back.next()) {
            bare.truncate(bare.len() - argument.len_utf8() - 2);
            bare.truncate(bare.trim_end_matches("::").len());
        }
    }
    bare
}

#[cfg(test)]
mod tests {
    use super::*;

    const CPP: &str = "std::__detail::_Executor<__gnu_cxx::__normal_iterator<char const*, std::basic_string<char, std::char_traits<char> > >, std::allocator<int>, true>::_M_dfs";
    const RUST: &str =
        "<alloc::vec::Vec<core::option::Option<u8>,A> as core::ops::drop::Drop>::drop";
    const OTHERS: [&str; 5] = [
        "std::operator<< <std::char_traits<char> >",
        "geo::Point<long double>::operator->",
        "core::ptr::drop_in_place::<fn(u8) -> alloc::vec::Vec<u8>>",
        "core::iter::range::<impl core::iter::Iterator for core::ops::Range<A>>::next",
        "(anonymous namespace)::größe<größer>::a_very_long_method_name_without_parts",
    ];

    #[test]
    fn arguments_go_before_paths_and_the_functions_own_name_goes_last() {
        for (name, width, short) in [
            (
                CPP,
                102,
                "std::__detail::_Executor<__gnu_cxx::__normal_iterator<cha…>, std::allocator<int>, true>::_M_dfs",
            ),
            (CPP, 50, "std::__detail::_Executor<__gnu_cx…, true>::_M_dfs"),
            (CPP, 24, "…::_Executor<…>::_M_dfs"),
            (CPP, 4, "_M_…"),
            (RUST, 30, "<Vec<…> as Drop>::drop"),
            (OTHERS[0], 19, "std::operator<< <…>"),
            (OTHERS[2], 14, "drop_in_place"),
        ] {
            assert_eq!(shorten(name, width), short);
        }
    }

    #[test]
    fn at_every_width_a_name_fits_has_whole_brackets_and_finds_its_function() {
        for name in OTHERS.into_iter().chain([CPP, RUST]) {
            for width in 0..=name.len() {
                let short = shorten(name, width);
                assert!(short.chars().count() <= width, "{width}: {short}");
                let depth: isize = brackets(&short).map(|(_, _, step)| step).sum();
                assert_eq!(depth, 0, "{short}");
                let is_found = FunctionPattern::new(&short).matches_name(name);
                assert!(is_found || width == 0, "{short}");
            }
        }
    }

    #[test]
    fn a_pattern_matches_whole_parts_of_a_path() {
        for (pattern, name, is_match) in [
            (" _M_dfs() ", CPP, true),
            ("_Executor::_M_dfs", CPP, true),
            ("Vec::drop", RUST, true),
            ("Vec::push", "alloc::vec::Vec<T>::push", true),
            ("*dfs", CPP, true),
            ("dfs", CPP, false),
            ("_Executor", CPP, false),
            ("allocator", CPP, false),
            ("operator*", "geo::operator+", false),
        ] {
            assert_eq!(
                FunctionPattern::new(pattern).matches_name(name),
                is_match,
                "{pattern}"
            );
        }
        let list: Vec<_> = FunctionPattern::list("a<b, c>::d, e(f, g),\r\nh").collect();
        assert_eq!(
            list,
            ["a<b, c>::d", "e(f, g)", "h"].map(FunctionPattern::new)
        );
    }
}
