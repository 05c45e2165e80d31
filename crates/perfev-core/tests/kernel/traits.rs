//! The auto traits that users may rely on.

use std::error::Error;
use std::panic::{RefUnwindSafe, UnwindSafe};

use perfev_core::*;

#[test]
fn everything_but_a_user_page_crosses_threads() {
    fn shared<T: Send + Sync + Unpin>() {}
    fn unwinds<T: UnwindSafe + RefUnwindSafe>() {}
    fn error<T: Error + Send + Sync + 'static>() {}

    shared::<(Attr, Scope, Descriptor, Ring, OverwriteRing)>();
    shared::<(Batch, Records, Poller, Stopper, HeldChild)>();
    unwinds::<(Attr, Scope, Descriptor, Ring, OverwriteRing)>();
    unwinds::<(Poller, Stopper, UserPage)>();
    error::<OpenError>();
    error::<FramingError>();
}
