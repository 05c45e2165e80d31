//! Folded stacks, the input of flame graph tools.

use std::io::{self, BufWriter, Write};

use crate::intern::{Interner, SliceInterner};
use crate::limit::Limit;
use crate::text::Printable;
use crate::view::View;

impl View<'_> {
    /// Writes one line for each distinct stack, sorted: `thread;outer;inner WEIGHT`.
    ///
    /// The format has no escapes, so a `;` in a name becomes `:`, as in other collapsers. Control
    /// characters are written as in a Rust string.
    ///
    /// # Errors
    /// Those of `out`; and `FileTooLarge`, before anything is written, beyond 67,108,864 frames in
    /// all distinct stacks or 8 GiB of text.
    pub fn write_folded(&self, out: impl Write) -> io::Result<()> {
        self.write_folded_with(out, ':')
    }

    /// As [`Self::write_folded`], with another stand-in for a `;` in a name. A name never
    /// yields `'\u{fdd0}'` unescaped, so with that one the semicolons can be put back later.
    ///
    /// # Errors
    /// As [`Self::write_folded`].
    pub fn write_folded_with(&self, out: impl Write, semicolon: char) -> io::Result<()> {
        self.check_frames()?;
        let mut names = Interner::default();
        let mut intern = |name: &str| names.intern(field(name, semicolon));
        let (mut of_thread, mut of_frame) = (self.thread_memo(), self.frame_memo());
        let (threads, frames) = (&self.profile.threads, self.profile.frames.items());

        // Stacks that differ only in addresses or thread ids become one line.
        let (mut lines, mut weights, mut line) = (SliceInterner::default(), Vec::new(), Vec::new());
        for cell in self.cells() {
            line.clear();
            let thread = cell.key.thread.index();
            line.push(of_thread.get(thread, || intern(threads[thread].name())));
            line.extend(
                self.profile
                    .frame_indices(cell.key.stack)
                    .rev()
                    .map(|index| of_frame.get(index, || intern(frames[index].function()))),
            );
            let number = lines.intern(&line);
            match weights.get_mut(number as usize) {
                Some((_, weight)) => *weight = cell.weight.saturating_add(*weight),
                None => weights.push((number, cell.weight)),
            }
        }
        let fields = |number| {
            lines
                .slices()
                .get(number)
                .iter()
                .map(|&name| names.values()[name as usize].as_str())
        };
        let mut text = Limit::new(1 << 33, "bytes");
        for &(number, _) in &weights {
            text.spend(fields(number).map(str::len).fold(0, usize::saturating_add))?;
        }
        // Long names are compared only where two lines part.
        weights.sort_unstable_by(|a, b| {
            let [a, b] = [a, b].map(|&(number, _)| lines.slices().get(number));
            let name = |&name: &u32| &names.values()[name as usize];
            let parting = a.iter().zip(b).find(|(a, b)| a != b);
            parting.map_or(a.len().cmp(&b.len()), |(a, b)| name(a).cmp(name(b)))
        });

        let mut out = BufWriter::new(out);
        for (number, weight) in weights {
            for (depth, field) in fields(number).enumerate() {
                out.write_all(if depth == 0 { b"" } else { b";" })?;
                out.write_all(field.as_bytes())?;
            }
            writeln!(out, " {weight}")?;
        }
        out.flush()
    }
}

fn field(name: &str, semicolon: char) -> String {
    const NO_BREAK_SPACE: &str = "\u{a0}";
    let mut field = Printable::new(name.trim())
        .to_string()
        .replace(';', semicolon.encode_utf8(&mut [0; 4]));
    // Readers would take a trailing number for a second weight, and a leading "# " for a comment.
    if let Some((start, last)) = field.rsplit_once(' ')
        && last
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        field = [start, last].join(NO_BREAK_SPACE);
    }
    if field.starts_with("# ") {
        field.replace_range(1..2, NO_BREAK_SPACE);
    }
    if field.is_empty() {
        "[unnamed]".to_owned()
    } else {
        field
    }
}
