//! The names of completed files, and removing the oldest.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::files::{behind_links, with_suffix};
use crate::Notice;

#[derive(Debug, Default)]
pub(super) struct Series {
    completed: VecDeque<PathBuf>,
    /// The last suffix, in hundredths of a second. Names keep their order if the clock is set back.
    latest: u64,
}

impl Series {
    /// Renames the file at `path`, so a file with a suffix is always whole.
    pub(super) fn add(
        &mut self,
        path: &Path,
        keep: Option<usize>,
        notices: &mut Vec<Notice>,
    ) -> io::Result<PathBuf> {
        let file = behind_links(path)?;
        let now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_millis()
            / 10;
        let completed = loop {
            self.latest = (self.latest + 1).max(now as u64);
            let completed = with_suffix(&file, &suffix(self.latest));
            if fs::symlink_metadata(&completed).is_err() {
                break completed;
            }
        };
        fs::rename(&file, &completed)?;
        notices.push(Notice::FileFinished {
            path: completed.clone(),
        });
        if let Some(keep) = keep {
            self.completed.push_back(completed.clone());
            for path in self
                .completed
                .drain(..self.completed.len().saturating_sub(keep))
            {
                // Whoever collects the files may have taken it.
                if let Err(cause) = fs::remove_file(&path)
                    && cause.kind() != io::ErrorKind::NotFound
                {
                    let cause = cause.to_string();
                    notices.push(Notice::FileStays { path, cause });
                }
            }
        }
        Ok(completed)
    }
}

/// Year, month, day, hour, minute, second and hundredths, as perf writes them.
fn suffix(hundredths: u64) -> String {
    let seconds = hundredths / 100;
    let (mut year, mut month, mut day) = (1970_u64, 1, seconds / 86_400);
    loop {
        let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let days = match month {
            2 => 28 + u64::from(is_leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if day < days {
            break;
        }
        (year, month, day) = (year + month / 12, month % 12 + 1, day - days);
    }
    let (hour, minute) = (seconds / 3600 % 24, seconds / 60 % 60);
    format!(
        ".{year}{month:02}{:02}{hour:02}{minute:02}{:02}{:02}",
        day + 1,
        seconds % 60,
        hundredths % 100
    )
}

#[cfg(test)]
mod tests {
    use super::suffix;

    #[test]
    fn suffixes_agree_with_date() {
        // From `date -u -d @SECONDS +%Y%m%d%H%M%S`.
        assert_eq!(suffix(0), ".1970010100000000");
        assert_eq!(suffix(170_925_119_999), ".2024022923595999");
        assert_eq!(suffix(410_754_240_007), ".2100030100000007");
    }
}
