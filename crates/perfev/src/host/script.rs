//! Described machines for this crate's own tests.

use std::fs;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use perfev_core::Attr;

use super::described::{self, Call, Gain, Machine};
use super::{Host, PMU_DIRECTORY};

type Hook<F> = AssertUnwindSafe<Box<F>>;
type Refuse = dyn Fn(Call<'_>) -> Option<i32> + Send + Sync;
type Cue = dyn Fn(&Path, &Path) + Send + Sync;
type Count = dyn Fn(&Attr, Option<u32>) -> Gain + Send + Sync;

/// A machine with the files under a directory, on which everything opens and nothing happens.
pub(crate) struct Script {
    root: PathBuf,
    refuse: Hook<Refuse>,
    cue: Hook<Cue>,
    count: Hook<Count>,
}

/// A directory with these files. `PMU` in a path stands for the directory of the PMUs.
pub(crate) fn machine(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    write(root.path(), files);
    root
}

pub(crate) fn write(root: &Path, files: &[(&str, &str)]) {
    for (path, text) in files {
        let path = root.join(path.replace("PMU", PMU_DIRECTORY));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

impl Host {
    pub(crate) fn at(root: &Path) -> Self {
        Script::at(root).host()
    }
}

impl Script {
    pub(crate) fn at(root: &Path) -> Self {
        Self {
            root: root.into(),
            refuse: AssertUnwindSafe(Box::new(|_| None)),
            cue: AssertUnwindSafe(Box::new(|_, _| ())),
            count: AssertUnwindSafe(Box::new(|_, _| Gain::default())),
        }
    }

    pub(crate) fn refusing(
        mut self,
        refuse: impl Fn(Call<'_>) -> Option<i32> + Send + Sync + 'static,
    ) -> Self {
        self.refuse.0 = Box::new(refuse);
        self
    }

    /// `cue` gets the root, and the file that is about to be read.
    pub(crate) fn cueing(mut self, cue: impl Fn(&Path, &Path) + Send + Sync + 'static) -> Self {
        self.cue.0 = Box::new(cue);
        self
    }

    pub(crate) fn counting(
        mut self,
        count: impl Fn(&Attr, Option<u32>) -> Gain + Send + Sync + 'static,
    ) -> Self {
        self.count.0 = Box::new(count);
        self
    }

    pub(crate) fn host(self) -> Host {
        let described = Some(Arc::new(self) as _);
        Host { described }
    }

    /// Runs `test`, in which the public API meets this machine.
    pub(crate) fn run<T>(self, test: impl FnOnce() -> T) -> T {
        let before = described::install(self.host().described);
        let result = test();
        described::install(before);
        result
    }
}

impl Machine for Script {
    fn path(&self, relative: &Path) -> PathBuf {
        (self.cue.0)(&self.root, relative);
        self.root.join(relative)
    }

    fn refusal(&self, call: Call<'_>) -> Option<i32> {
        (self.refuse.0)(call)
    }

    fn gain(&self, attr: &Attr, cpu: Option<u32>) -> Gain {
        (self.count.0)(attr, cpu)
    }
}
