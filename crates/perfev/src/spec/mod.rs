//! Events as text: strings, lists, and the catalogue of names.

mod catalog;
mod list;
mod parse;

pub use catalog::{Catalog, Listed, Source, available};
pub use list::{Entry, EntryGroup, EventList};
pub use parse::ParseEventError;
