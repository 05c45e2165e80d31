//! `-e` and `--filter`, whose order matters.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};

/// Each `-e`, with the filters that follow it.
#[derive(Clone, Debug)]
pub struct EventArgs(Vec<(String, Vec<String>)>);

impl EventArgs {
    /// Each list, with what its filters come to together.
    pub fn lists(&self) -> impl Iterator<Item = (&str, Option<String>)> {
        self.0.iter().map(|(text, filters)| match &filters[..] {
            [] | [_] => (&**text, filters.first().cloned()),
            all => (&**text, Some(format!("({})", all.join(") && (")))),
        })
    }
}

impl clap::Args for EventArgs {
    fn augment_args(command: Command) -> Command {
        let events = Arg::new("event")
            .short('e')
            .value_name("EVENT,...")
            .help("Events, such as cycles:u,page-faults; see `perfev list`");
        let filter = Arg::new("filter")
            .value_name("FILTER")
            .help("Take the tracepoints of the preceding -e only where this holds, as 'fd == 2'");
        command.args(
            [events.long("event"), filter.long("filter")].map(|arg| arg.action(ArgAction::Append)),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for EventArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let placed = |id| {
            let values = matches.get_many::<String>(id).into_iter().flatten();
            matches
                .indices_of(id)
                .into_iter()
                .flatten()
                .zip(values.cloned())
        };
        let mut events: Vec<_> = placed("event")
            .map(|(_, text)| (text, Vec::new()))
            .collect();
        for (place, filter) in placed("filter") {
            let before = placed("event").filter(|(at, _)| *at < place).count();
            let Some((_, filters)) = events[..before].last_mut() else {
                let message = "--filter goes after the -e that it is for";
                return Err(clap::Error::raw(
                    ErrorKind::MissingRequiredArgument,
                    message,
                ));
            };
            filters.push(filter);
        }
        Ok(Self(events))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
