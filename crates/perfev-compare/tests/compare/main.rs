//! Comparisons of work with known counts.

#![cfg(target_os = "linux")]

mod assertion;
mod baselines;
mod verdicts;

use perfev_compare::Comparison;
use perfev_testkit::Pages;

fn touch(pages: usize) -> impl FnMut() {
    let pages = Pages::new(pages);
    move || {
        pages.touch();
        pages.reset();
    }
}

fn of_faults<'a>() -> Comparison<'a> {
    Comparison::new()
        .events("page-faults".parse().unwrap())
        .runs(10, 40)
}
