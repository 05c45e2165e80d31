//! A command as one string, run without a shell where it needs none.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::str::FromStr;

use perfev::{Error, Result};

use crate::invalid;

/// A command as typed in a shell.
///
/// Words and quotes need no shell, so none is started or measured. Anything more, such as a pipe,
/// a variable or a wildcard, runs under `sh -c`.
///
/// ```
/// use perfev_compare::CommandLine;
///
/// assert!(!"grep -c 'a|b' notes.txt".parse::<CommandLine>()?.needs_shell());
/// assert!("sort notes.txt | uniq".parse::<CommandLine>()?.needs_shell());
/// # Ok::<(), perfev::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandLine {
    /// Found once, so that no run pays for the search.
    program: PathBuf,
    words: Vec<String>,
    needs_shell: bool,
}

impl CommandLine {
    /// Whether it runs under `sh -c`.
    #[must_use]
    pub fn needs_shell(&self) -> bool {
        self.needs_shell
    }

    /// The command, with no input and its output discarded.
    #[must_use]
    pub fn to_command(&self) -> Command {
        let mut command = Command::new(&self.program);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::arg0(&mut command, &self.words[0]);
        command.args(&self.words[1..]).stdin(Stdio::null());
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

impl FromStr for CommandLine {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        let line = line.trim();
        let plain = split(line).filter(|words| !words.first().is_some_and(|w| is_for_shell(w)));
        let needs_shell = plain.is_none();
        let words = plain.unwrap_or_else(|| ["sh", "-c", line].map(str::to_owned).into());
        let Some(program) = words.first() else {
            return Err(invalid(
                "the command is empty",
                "quote each command, as in 'ls -l'",
            ));
        };
        Ok(Self {
            program: search(program).unwrap_or_else(|| program.into()),
            words,
            needs_shell,
        })
    }
}

fn is_for_shell(first_word: &str) -> bool {
    const BUILT_IN: [&str; 9] = [
        ":", ".", "!", "cd", "command", "eval", "exec", "exit", "ulimit",
    ];
    first_word.contains('=') || BUILT_IN.contains(&first_word)
}

/// `None` if a shell would do more than split it and take off its quotes.
fn split(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for c in line.chars() {
        match (quote, c) {
            (Some(open), _) if open == c => quote = None,
            (None | Some('"'), '$' | '`' | '\\') => return None,
            (None, '\'' | '"') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, '#' | '~') if word.is_none() => return None,
            (None, _) if "|&;<>()*?[\n".contains(c) => return None,
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

fn search(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").filter(|_| !program.contains('/'))?;
    let mut candidates = env::split_paths(&path).map(|each| each.join(".").join(program));
    candidates.find(|file| {
        #[cfg(unix)]
        if rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_err() {
            return false;
        }
        file.is_file()
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_line_means_what_it_means_to_a_shell() {
        for (arguments, needs_shell) in [
            ("a  'b c'\t\"d 'e'\" '' f'g'h", false),
            ("'$HOME|*' a#b a~ --x=1", false),
            ("\"$HOME\"", true),
            ("a\\ b", true),
            ("/dev/nul?", true),
            ("~ # c", true),
            ("a | cat", true),
        ] {
            let text = format!("printf %s, {arguments}");
            let line: CommandLine = text.parse().unwrap();
            let ours = line.to_command().stdout(Stdio::piped()).output().unwrap();
            let shells = Command::new("sh").args(["-c", &text]).output().unwrap();
            assert_eq!(
                (ours.stdout, line.needs_shell),
                (shells.stdout, needs_shell),
                "{text}"
            );
        }
        for text in ["A=1 env", "exit 0", "echo 'open"] {
            assert!(text.parse::<CommandLine>().unwrap().needs_shell, "{text}");
        }
        assert!(" \r\n".parse::<CommandLine>().is_err());
    }
}
