//! The formats that other tools read. Each adds a method to [`View`](crate::View).

#[cfg(feature = "firefox")]
mod firefox;
mod flame;
mod folded;
#[cfg(feature = "pprof")]
mod pprof;
