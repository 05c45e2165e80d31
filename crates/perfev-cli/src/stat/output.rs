//! Where the counts go, and in which format.

use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use perfev::Counts;

use super::args::Args;
use super::counters::{Counters, Split};
use super::human::{LATER_THREADS, Reasons, Table};
use super::machine::{self, Extras};
use super::prometheus::Textfile;
use super::rows::Tally;
use crate::terminal::{self, Colour, escape};
use crate::workload::inherited_file;

pub struct Output<'a> {
    args: &'a Args,
    /// Opened only once the counters have, so that a mistake leaves an earlier file as it was.
    stream: Option<(Box<dyn Write>, Table)>,
    /// That of `--log-fd`, until it becomes the stream.
    inherited: Option<File>,
    textfile: Option<Textfile>,
    is_textfile_failing: bool,
    reasons: Reasons,
    /// Remarks that the table has yet to show.
    remarks: Vec<String>,
    warnings_given: Vec<String>,
    /// What follows the next rows.
    metric_lines: Vec<String>,
}

impl<'a> Output<'a> {
    pub fn new(args: &'a Args) -> Result<Self> {
        let inherit = |number| inherited_file(number, File::options().append(true));
        Ok(Self {
            args,
            inherited: args.log_fd.map(inherit).transpose()?,
            stream: None,
            textfile: None,
            is_textfile_failing: false,
            reasons: Reasons::default(),
            remarks: args
                .per_thread
                .then(|| LATER_THREADS.into())
                .into_iter()
                .collect(),
            warnings_given: Vec::new(),
            metric_lines: Vec::new(),
        })
    }

    fn is_machine_readable(&self) -> bool {
        self.args.json || self.args.separator.is_some()
    }

    /// An agent that only feeds Prometheus would fill its log with rows.
    fn prints_rows(&self) -> bool {
        self.args.prometheus.is_none()
            || self.args.output.is_some()
            || self.args.log_fd.is_some()
            || self.is_machine_readable()
    }

    /// Called before each run.
    pub fn prepare(&mut self, counters: &Counters) -> Result<()> {
        if self.stream.is_none() {
            self.textfile = self
                .args
                .prometheus
                .as_deref()
                .map(Textfile::new)
                .transpose()?;
            let (stream, colour) = self.open_stream()?;
            self.stream = Some((stream, Table::new(colour, self.args)));
        }
        counters.caveats().for_each(|caveat| self.warn(caveat));
        Ok(())
    }

    /// Some caveats arise while counting, so each read comes here before it is printed.
    pub fn note_caveats_of(&mut self, totals: &[Counts]) {
        let caveats = totals.iter().flat_map(Counts::caveats);
        caveats.for_each(|caveat| self.warn(caveat));
    }

    /// Says it once: below the table, or on stderr where the rows are for a program.
    pub fn warn(&mut self, warning: impl ToString) {
        let warning = warning.to_string();
        if self.warnings_given.contains(&warning) {
            return;
        }
        match self.is_machine_readable() {
            true => terminal::warning(&warning),
            false => self.remarks.push(format!("Warning: {warning}")),
        }
        self.warnings_given.push(warning);
    }

    /// Says it once below the table, and not to a program.
    pub fn remark(&mut self, remark: &str) {
        if !self.warnings_given.iter().any(|given| given == remark) {
            self.warnings_given.push(remark.to_owned());
            self.remarks.push(remark.to_owned());
        }
    }

    /// Adds lines of metrics to the next print.
    pub fn add_lines(&mut self, lines: Vec<String>) {
        self.metric_lines.extend(lines);
    }

    fn open_stream(&mut self) -> Result<(Box<dyn Write>, Colour)> {
        if let Some(file) = self.inherited.take() {
            let colour = Colour::of(&file);
            return Ok((Box::new(file), colour));
        }
        let path = match &self.args.output {
            None => return Ok((Box::new(io::stderr()), Colour::of(&io::stderr()))),
            Some(path) if path.as_os_str() == "-" => {
                return Ok((Box::new(io::stdout()), Colour::of(&io::stdout())));
            }
            Some(path) => path,
        };
        let open = || {
            let append = self.args.append;
            let mut file = File::options()
                .create(true)
                .write(true)
                .append(append)
                .truncate(!append)
                .open(path)?;
            // Scripts written for perf skip these two lines, but they are not JSON.
            if !self.args.json {
                let now = httpdate::fmt_http_date(SystemTime::now());
                file.write_all(format!("# started on {now}\n\n").as_bytes())?;
            }
            io::Result::Ok(file)
        };
        let file = open().with_context(|| format!("cannot write {}", path.display()))?;
        Ok((Box::new(file), Colour::default()))
    }

    /// Prints the totals, or the interval that ends at `time`.
    pub fn print(&mut self, tally: &Tally, time: Option<Duration>) -> Result<()> {
        let (args, prints_rows) = (self.args, self.prints_rows());
        let Some((stream, table)) = self.stream.as_mut().filter(|_| tally.runs() > 0) else {
            return Ok(());
        };
        let rows = if args.has_no_events() {
            Vec::new()
        } else {
            tally.rows()
        };
        let extras = Extras {
            time,
            has_variance: args.repeat > 1,
        };
        let metrics = std::mem::take(&mut self.metric_lines);
        let lines: Vec<_> = if let Some(separator) = &args.separator {
            rows.iter()
                .map(|row| machine::csv(row, extras, separator))
                .chain(metrics)
                .collect()
        } else if args.json {
            rows.iter()
                .map(|row| machine::json(row, extras))
                .chain(metrics)
                .collect()
        } else {
            let mut remarks = self.reasons.new_in(&rows);
            remarks.append(&mut self.remarks);
            if !prints_rows {
                remarks.iter().for_each(terminal::note);
                return Ok(());
            }
            let (mut lines, margin) = match time {
                Some(time) => ([table.interval(time, &rows), metrics].concat(), "# "),
                None => (table.totals(args, tally, &rows, metrics), " "),
            };
            lines.extend(
                remarks
                    .iter()
                    .map(|remark| format!("{margin}{}", escape(remark))),
            );
            lines
        };
        // One write, so that the command's own output does not land inside a row.
        let text: String = lines.into_iter().map(|line| line + "\n").collect();
        let written = stream.write_all(text.as_bytes());
        written
            .and_then(|()| stream.flush())
            .context("cannot write the counts")
    }

    /// Rewrites the file of `--prometheus`, if there is one.
    pub fn export(&self, counters: &Counters, totals: &[Counts]) -> Result<()> {
        let Some(textfile) = &self.textfile else {
            return Ok(());
        };
        let target = &self.args.target;
        // Each CPU is time-shared by itself, so a query must be able to scale each.
        let split = match target.is_cpu_wide() && target.cgroups.is_empty() {
            true => Split::PerCpu,
            false => counters.split,
        };
        let mut tally = Tally::default();
        tally.add(counters.split_as(split, totals)?)?;
        textfile.replace(&tally.rows())
    }

    /// The totals only grow, so a later write makes up for one that met a full disk.
    pub fn export_or_warn(&mut self, counters: &Counters, totals: &[Counts]) {
        let result = self.export(counters, totals);
        if let (Err(error), false) = (&result, self.is_textfile_failing) {
            terminal::warning(format_args!("{error:#}; trying again at each interval"));
        }
        self.is_textfile_failing = result.is_err();
    }
}
