//! A BPF program for tracepoints, assembled by hand.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// At each hit, writes the task's ids to its CPU's output event: a `u64`, the thread in its low half.
pub struct TaskReporter {
    program: OwnedFd,
    outputs: OwnedFd,
}

/// # Safety
///
/// `fields` is the command's part of `union bpf_attr`, and any address in it is valid.
unsafe fn bpf(command: i32, fields: &mut [u64]) -> i32 {
    let (size, fields) = (size_of_val(fields), fields.as_mut_ptr());
    // SAFETY: the caller vouches for the fields, and the size is theirs.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, fields, size) };
    assert!(
        result >= 0,
        "bpf({command}): {}",
        io::Error::last_os_error()
    );
    result as i32
}

/// Two `u32` fields in one word. The lab's guests are little-endian.
fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

fn instruction(opcode: u8, to: u8, from: u8, offset: i16, value: i32) -> u64 {
    let head = u32::from(opcode) | u32::from(to | from << 4) << 8 | u32::from(offset as u16) << 16;
    pair(head, value as u32)
}

impl TaskReporter {
    pub fn load() -> Self {
        const MAP_CREATE: i32 = 0;
        const PROG_LOAD: i32 = 5;
        const PERF_EVENT_ARRAY: u32 = 4;
        const TRACEPOINT: u32 = 5;

        let mut map = [pair(PERF_EVENT_ARRAY, 4), pair(4, 64)];
        // SAFETY: the fields hold no address, and the call returns a new descriptor.
        let outputs = unsafe { OwnedFd::from_raw_fd(bpf(MAP_CREATE, &mut map)) };
        let code = [
            instruction(0xbf, 6, 1, 0, 0),                   // r6 = the context
            instruction(0x85, 0, 0, 0, 14),                  // r0 = get_current_pid_tgid()
            instruction(0x7b, 10, 0, -8, 0),                 // onto the stack
            instruction(0xbf, 1, 6, 0, 0),                   // r1 = the context
            instruction(0x18, 2, 1, 0, outputs.as_raw_fd()), // r2 = the map, in two words
            0,
            instruction(0xb4, 3, 0, 0, -1), // r3 = this CPU
            instruction(0xbf, 4, 10, 0, 0), // r4 = the address of the ids
            instruction(0x07, 4, 0, 0, -8),
            instruction(0xb7, 5, 0, 0, 8),  // r5 = their size
            instruction(0x85, 0, 0, 0, 25), // perf_event_output(r1, r2, r3, r4, r5)
            instruction(0xb7, 0, 0, 0, 1),  // let the hit count
            instruction(0x95, 0, 0, 0, 0),
        ];
        let mut load = [
            pair(TRACEPOINT, code.len() as u32),
            code.as_ptr() as u64,
            c"Dual MIT/GPL".as_ptr() as u64,
        ];
        // SAFETY: the code and the string outlive the call, which returns a new descriptor.
        let program = unsafe { OwnedFd::from_raw_fd(bpf(PROG_LOAD, &mut load)) };
        Self { program, outputs }
    }

    /// Makes `event` the output of `cpu`.
    pub fn send_to(&self, cpu: u32, event: impl AsFd) {
        const MAP_UPDATE: i32 = 2;
        let (map, event) = (self.outputs.as_raw_fd(), event.as_fd().as_raw_fd());
        let mut update = [
            map as u64,
            &raw const cpu as u64,
            &raw const event as u64,
            0,
        ];
        // SAFETY: the key and the value have four bytes each, as the map's do.
        unsafe { bpf(MAP_UPDATE, &mut update) };
    }

    /// The kernel's id of the program.
    pub fn id(&self) -> u32 {
        let path = format!("/proc/self/fdinfo/{}", self.program.as_raw_fd());
        let text = std::fs::read_to_string(path).unwrap();
        let id = text.lines().find_map(|line| line.strip_prefix("prog_id:"));
        id.unwrap().trim().parse().unwrap()
    }
}

impl AsFd for TaskReporter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.program.as_fd()
    }
}
