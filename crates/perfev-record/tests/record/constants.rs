//! The numbers of the kernel's header, and the names under which they are serialised for good.

use perfev_record::*;

/// Checks names for the numbers from `$first` on, and that the numbers on either side have none.
macro_rules! assert_names {
    ($type:ident, $first:expr, $names:expr) => {{
        let mut next = $first;
        for name in $names.split_whitespace() {
            let name = Some(name).filter(|&name| name != "-");
            assert_eq!($type(next).name(), name, "{} {next}", stringify!($type));
            next += 1;
        }
        assert_eq!($type(next).to_string(), next.to_string());
        assert_eq!(
            $type($first).0.checked_sub(1).and_then(|n| $type(n).name()),
            None
        );
    }};
}

/// Checks the name of each bit, from the lowest on, and that no other bit has one.
macro_rules! assert_bits {
    ($type:ident, $names:expr) => {{
        let mut all = 0;
        for (bit, name) in $names.split_whitespace().enumerate() {
            if name != "-" {
                assert_eq!(
                    $type::from_name(name).map(|flag| flag.bits()),
                    Some(1 << bit),
                    "{name}"
                );
                all |= 1 << bit;
            }
        }
        assert_eq!($type::all().bits(), all, stringify!($type));
    }};
}

#[test]
fn enumerations_have_the_headers_numbers() {
    assert_names!(
        RecordKind,
        1,
        "MMAP LOST COMM EXIT THROTTLE UNTHROTTLE FORK READ SAMPLE MMAP2 AUX ITRACE_START
         LOST_SAMPLES SWITCH SWITCH_CPU_WIDE NAMESPACES KSYMBOL BPF_EVENT CGROUP TEXT_POKE
         AUX_OUTPUT_HW_ID CALLCHAIN_DEFERRED"
    );
    assert_names!(
        CpuMode,
        0,
        "unknown kernel user hypervisor guest_kernel guest_user"
    );
    assert_names!(
        BranchKind,
        1,
        "conditional unconditional indirect call indirect_call return syscall syscall_return
         conditional_call conditional_return exception_return interrupt system_error no_transaction
         - alignment_fault data_fault instruction_fault arch_1 arch_2 arch_3 arch_4 arch_5"
    );
    assert_names!(
        BranchSpeculation,
        1,
        "wrong_path not_speculative correct_path"
    );
    assert_names!(BranchPrivilege, 1, "user kernel hypervisor");
    assert_names!(
        MemLevel,
        1,
        "l1 l2 l3 l4 l2_miss_buffer memory_side_cache l0 uncached cxl io any_cache lfb ram pmem"
    );
    assert_names!(MemHops, 1, "core node socket board");
    assert_names!(
        MemRegion,
        1,
        "reserved local_shared local_private other_io other_shared other_private mmio
         mem0 mem1 mem2 mem3 mem4 mem5 mem6 mem7"
    );
    assert_names!(RegisterAbi, 1, "32 64");
    assert_names!(NamespaceKind, 0, "net uts ipc pid user mount cgroup");
    assert_names!(KsymbolKind, 0, "unknown bpf out_of_line");
    assert_names!(BpfEventKind, 0, "unknown load unload");
    for (marker, name) in [
        (-32_i64, "hypervisor"),
        (-128, "kernel"),
        (-512, "user"),
        (-640, "user_deferred"),
        (-2048, "guest"),
        (-2176, "guest_kernel"),
        (-2560, "guest_user"),
    ] {
        assert_eq!(Context(marker as u64).name(), Some(name));
    }
    assert_eq!([63, 64].map(|n| RecordKind(n).is_kernel()), [true, false]);
    assert_eq!(
        serde_json::json!([CpuMode(2), CpuMode(7)]).to_string(),
        r#"["user","7"]"#
    );
}

#[test]
fn flags_have_the_headers_bits() {
    assert_bits!(
        SampleFlag,
        "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER
         STACK_USER WEIGHT DATA_SRC IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX CGROUP
         DATA_PAGE_SIZE CODE_PAGE_SIZE WEIGHT_STRUCT"
    );
    assert_bits!(
        ReadFormat,
        "TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST"
    );
    assert_bits!(
        SampleBranchFlag,
        "USER KERNEL HV ANY ANY_CALL ANY_RETURN IND_CALL ABORT_TX IN_TX NO_TX COND CALL_STACK
         IND_JUMP CALL NO_FLAGS NO_CYCLES TYPE_SAVE HW_INDEX PRIV_SAVE COUNTERS"
    );
    assert_eq!(SampleBranchFlag::PLM_ALL.bits(), 7);
    assert_bits!(
        AttrFlag,
        "DISABLED INHERIT PINNED EXCLUSIVE EXCLUDE_USER EXCLUDE_KERNEL EXCLUDE_HV EXCLUDE_IDLE MMAP
         COMM FREQ INHERIT_STAT ENABLE_ON_EXEC TASK WATERMARK - - MMAP_DATA SAMPLE_ID_ALL
         EXCLUDE_HOST EXCLUDE_GUEST EXCLUDE_CALLCHAIN_KERNEL EXCLUDE_CALLCHAIN_USER MMAP2 COMM_EXEC
         USE_CLOCKID CONTEXT_SWITCH WRITE_BACKWARD NAMESPACES KSYMBOL BPF_EVENT AUX_OUTPUT CGROUP
         TEXT_POKE BUILD_ID INHERIT_THREAD REMOVE_ON_EXEC SIGTRAP DEFER_CALLCHAIN DEFER_OUTPUT"
    );
    assert_bits!(MemOp, "NA LOAD STORE PREFETCH EXEC");
    assert_bits!(
        MemLevelFlag,
        "NA HIT MISS L1 LFB L2 L3 LOCAL_RAM REMOTE_RAM_1_HOP REMOTE_RAM_2_HOPS REMOTE_CACHE_1_HOP
         REMOTE_CACHE_2_HOPS IO UNCACHED"
    );
    assert_bits!(MemSnoop, "NA NONE HIT MISS HIT_MODIFIED FORWARD PEER");
    assert_bits!(MemLock, "NA LOCKED");
    assert_bits!(MemTlb, "NA HIT MISS L1 L2 WALKER OS");
    assert_bits!(MemBlock, "NA DATA ADDR");
    assert_bits!(
        TransactionFlag,
        "ELISION TRANSACTION SYNC ASYNC RETRY CONFLICT CAPACITY_WRITE CAPACITY_READ"
    );
    assert_bits!(AuxFlag, "TRUNCATED OVERWRITE PARTIAL COLLISION");
}

#[test]
fn each_field_of_a_data_source_has_the_headers_width() {
    let s = DataSource(u64::MAX ^ 1 << 33);
    assert_eq!(
        [
            s.operation().bits(),
            s.snoop().bits(),
            s.lock().bits(),
            s.tlb().bits(),
            s.blocked().bits()
        ],
        [31, 127, 3, 127, 7]
    );
    assert_eq!(
        (s.level_flags().bits(), s.level()),
        (0x3fff, Some(MemLevel(14)))
    );
    assert_eq!(
        (s.hops(), s.region()),
        (Some(MemHops(7)), Some(MemRegion(31)))
    );
    assert!(!DataSource(!(1 << 37)).is_remote());
}
