//! Files that only their owner can read. Samples hold pieces of the stack, and whatever secrets lay
//! there.

use std::fs::File;
use std::io;
use std::path::Path;

#[cfg(unix)]
const OWNER_ONLY: u32 = 0o600;

pub(super) fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, OWNER_ONLY);
    options.write(true).create_new(true).open(path)
}

/// Opens an existing file, if it is ours.
#[cfg(unix)]
pub(super) fn reopen_private(path: &Path) -> Option<File> {
    use std::fs::Permissions;
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let file = File::options().write(true).open(path).ok()?;
    let is_ours = file.metadata().ok()?.uid() == rustix::process::geteuid().as_raw();
    let private = Permissions::from_mode(OWNER_ONLY);
    (is_ours && file.set_permissions(private).is_ok()).then_some(file)
}

#[cfg(not(unix))]
pub(super) fn reopen_private(_: &Path) -> Option<File> {
    None
}
