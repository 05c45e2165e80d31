//! `perfev-sys` alone: the kernel's structs and numbers, with system calls of your own.

#[cfg(any(target_os = "linux", target_os = "android"))]
fn main() -> std::io::Result<()> {
    use std::fs::File;
    use std::io::{Error, Read};
    use std::os::fd::{AsRawFd, FromRawFd};

    use perfev_sys::{self as sys, bits, ioctl, perf_event_attr};

    let mut attr = perf_event_attr::ZEROED;
    attr.size = size_of::<perf_event_attr>() as u32;
    attr.type_ = sys::PERF_TYPE_SOFTWARE;
    attr.config = sys::PERF_COUNT_SW_PAGE_FAULTS;
    attr.flags = bits::attr::DISABLED.set(attr.flags, 1);
    attr.flags = bits::attr::EXCLUDE_KERNEL.set(attr.flags, 1);

    let (this_thread, any_cpu, no_group) = (0, -1, -1);
    let (call, flags) = (
        libc::SYS_perf_event_open,
        sys::PERF_FLAG_FD_CLOEXEC as libc::c_ulong,
    );
    // SAFETY: the attr is as long as it says, and the kernel may write to it.
    let fd = unsafe { libc::syscall(call, &raw mut attr, this_thread, any_cpu, no_group, flags) };
    if fd < 0 {
        return Err(Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    let mut event = unsafe { File::from_raw_fd(fd as i32) };
    // SAFETY: both requests below take an integer.
    let send = |request: u32| match unsafe { libc::ioctl(event.as_raw_fd(), request as _, 0) } {
        0 => Ok(()),
        _ => Err(Error::last_os_error()),
    };

    send(ioctl::ENABLE)?;
    std::hint::black_box(vec![1u8; 1 << 20]);
    send(ioctl::DISABLE)?;

    let mut count = [0; 8];
    event.read_exact(&mut count)?;
    println!("{} page faults", u64::from_ne_bytes(count));
    Ok(())
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn main() {
    eprintln!("perf events exist only on Linux and Android");
}
