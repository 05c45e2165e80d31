//! The formats that other tools read. Each adds a method to [`View`](crate::View).

#[cfg(feature = "firefox")]
mod firefox;
mod folded;
mod limit;
#[cfg(feature = "pprof")]
mod pprof;
