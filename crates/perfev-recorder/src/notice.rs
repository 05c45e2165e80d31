use std::fmt;
use std::path::PathBuf;

use perfev::Caveat;

/// Something that a user should hear of, although recording goes on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// No events were named and no PMU samples cycles, so `cpu-clock` is sampled.
    SamplesClock,
    /// The events fall short of the target.
    Caveat(Caveat),
    /// A group with the modifier `W` did not fit, so its events are sampled apart.
    #[non_exhaustive]
    GroupSplit {
        /// The group's first event.
        leader: String,
    },
    /// Waits are recorded without their stacks, which need kernel mode.
    NoStacksOfWaits,
    /// The kernel's addresses are hidden, so its functions will have no names.
    KernelHidden,
    /// An earlier recording could not be renamed or removed.
    #[non_exhaustive]
    FileStays {
        /// Where it is.
        path: PathBuf,
        /// Why.
        cause: String,
    },
    /// Some binaries were not copied into the cache, so their names last only as long as they do.
    #[non_exhaustive]
    NotCached {
        /// The cache's directory.
        dir: PathBuf,
        /// Why.
        cause: String,
    },
    /// A file of a rotating output is complete.
    #[non_exhaustive]
    FileFinished {
        /// Where it is.
        path: PathBuf,
    },
}

impl Notice {
    /// Whether the result falls short of what was asked for. The others only inform.
    #[must_use]
    pub fn is_warning(&self) -> bool {
        !matches!(self, Self::SamplesClock | Self::FileFinished { .. })
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SamplesClock => {
                f.write_str("no hardware PMU here can sample cycles, so using cpu-clock")
            }
            Self::Caveat(caveat) => caveat.fmt(f),
            Self::GroupSplit { leader } => write!(
                f,
                "the group of {leader} does not fit the PMU, so its events are sampled apart"
            ),
            Self::NoStacksOfWaits => f.write_str(
                "recording when threads wait, but not where: stacks at a context switch need \
                 CAP_PERFMON or `sysctl kernel.perf_event_paranoid=1`",
            ),
            Self::KernelHidden => f.write_str(
                "kernel functions will have no names: kernel.kptr_restrict hides their addresses",
            ),
            Self::FileStays { path, cause } => {
                write!(
                    f,
                    "an earlier recording stays in {}: {cause}",
                    path.display()
                )
            }
            Self::NotCached { dir, cause } => write!(
                f,
                "some binaries are not kept in the cache {}, so rebuilding them loses their names: {cause}",
                dir.display()
            ),
            Self::FileFinished { path } => write!(f, "finished {}", path.display()),
        }
    }
}
