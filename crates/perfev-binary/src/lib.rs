//! Finds and identifies the files that Linux processes run.
//!
//! A path says little: it may be a container's, or hold another build by now. So a recorder notes
//! each file's [`build_id`] or [`content_id`], and a reader uses only a file that has it.
//!
//! ```
//! use perfev_binary::{RunningProcess, build_id, open_regular};
//!
//! # if !cfg!(target_os = "linux") { return Ok(()); }
//! let process = RunningProcess::find(std::process::id())?;
//! let address = build_id::<std::fs::File> as fn(_) -> _ as usize as u64;
//! let mut paths = process.paths_to(address, &std::env::current_exe()?);
//! let running = paths.find_map(|path| open_regular(&path).ok());
//! println!("{:02x?}", build_id(running.expect("/proc/self/exe opens")));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! This crate does not know symbols, perf events or the format of recordings. The manual's page is
//! `docs/symbols.md` in perfev's repository.

#![forbid(unsafe_code)]

mod debug;
mod id;
mod open;
mod process;
mod tag;

pub use debug::{CACHE_SUBDIR, debug_file_paths, debug_link, store_entry, user_cache_dir};
pub use id::{build_id, content_id, is_same_id, kernel_build_id, vdso_image};
pub use open::{
    MAX_FILE_BYTES, below, has_inode, last_change, open_growing, open_regular, path_from_bytes,
};
pub use process::{JitMapPlace, RunningProcess, is_jitdump, is_unbacked, original_path};
pub use tag::{FileKey, Tag};
