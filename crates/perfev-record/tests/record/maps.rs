//! Lines of `/proc/PID/maps`, as `show_map_vma` in the kernel's fs/proc/task_mmu.c writes them.

use perfev_record::{Inode, MapsLine};

#[test]
fn every_column_is_read() {
    let line = b"7f00-ffffffffff601000 rw-s 0001a000 103:0a 42     /a b/\xff\\012c\\01 (deleted)";
    let line = MapsLine::parse(line).unwrap();
    assert_eq!(line.range(), 0x7f00..0xffff_ffff_ff60_1000);
    assert_eq!(line.file_offset(), 0x1a000);
    let inode = Inode {
        major: 0x103,
        minor: 10,
        number: 42,
        generation: 0,
    };
    assert_eq!(line.inode(), inode);
    assert!(line.is_readable() && line.is_writable() && line.is_shared() && !line.is_executable());
    assert_eq!(line.name(), b"/a b/\xff\\012c\\01 (deleted)");
    assert_eq!(*line.path(), *b"/a b/\xff\nc\\01 (deleted)");
}

#[test]
fn lines_that_describe_no_mapping_are_passed_over() {
    let file = b"1-2 --xp 0 00:00 0 \nSize:  4 kB\n\n3-2 r--p 0 00:00 0\n1-2 r 0 00:00 0\n\
                 1-2 r--p 0 100000000:00 0\n4-5 ---p 0 00:00 0\n6-7 r-xp 0 00:00 0    [vdso]";
    let found: Vec<_> = MapsLine::all(file)
        .map(|line| (line.range(), line.is_executable(), line.name()))
        .collect();
    let expected: [(_, _, &[u8]); 3] = [
        (1..2, true, b""),
        (4..5, false, b""),
        (6..7, true, b"[vdso]"),
    ];
    assert_eq!(found, expected);
}
