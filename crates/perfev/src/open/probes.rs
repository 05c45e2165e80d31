//! Probes that later threads and children inherit, which only those defined in tracefs can be.

use std::io;

use super::{Request, explain};
use crate::event::Modes;
use crate::host::trial::Support;
use crate::host::{Host, Scope};
use crate::{Caveat, Error, ErrorKind, Result, Target};

pub(super) fn define(group: &mut [Request], target: &Target, host: &Host) -> Result<()> {
    for member in 0..group.len() {
        let request = &mut group[member];
        let attr = &mut request.attr;
        if request.is_defined || !(attr.inherit() && host.is_real() && attr.is_probe()) {
            continue;
        }
        if let Err(error) = attr.define_probe() {
            let error = refusal(request, &error, host);
            return Err(request.describe(error, target));
        }
        request.is_defined = true;
        let is_uprobe = request.event.modes() != Modes::KernelOnly;
        if is_uprobe && !request.attr.inherit_thread() && host.lacks(Support::InheritedRead) {
            group[0].warn(Caveat::ProbeMayMissCalls);
        }
    }
    Ok(())
}

fn refusal(request: &Request, error: &io::Error, host: &Host) -> Error {
    let mut plain = request.attr.clone();
    plain.set_inherit(false).set_inherit_thread(false);
    let errno = host.refusal(&plain, Scope::this_thread());
    match (errno, error.kind()) {
        (Some(libc::EACCES | libc::EPERM), _) => explain::unprivileged_probe().with_errno(errno),
        (Some(libc::EMFILE), _) => {
            Error::io("define it", &io::Error::from_raw_os_error(libc::EMFILE))
        }
        (Some(_), _) => explain::misplaced_probe().with_errno(errno),
        (None, kind) => {
            let failed = Error::io("define it in tracefs, as threads and children need", error);
            let hint = "run as root, or watch only the existing threads, with the term \
                        /no-inherit/ or Builder::inherit(false)";
            match kind {
                io::ErrorKind::Unsupported => failed.with_kind(ErrorKind::PermissionDenied),
                _ => failed,
            }
            .with_hint(hint)
        }
    }
}
