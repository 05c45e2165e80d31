//! The serialised form, which must not change, and the text forms.

use perfev_record::{Endian, Text};
use serde_json::json;

use crate::samples::every_field;
use crate::support::{Attr, Bytes, parse};

#[test]
fn a_sample_serialises_under_stable_keys() {
    let (layout, bytes) = every_field(Endian::Little);
    let expected = json!({
        "type": "SAMPLE", "cpu_mode": "user", "pid": 10, "tid": 11, "time": 12, "cpu": 3,
        "id": 77, "stream_id": 78, "ip": "0x1000", "exact_ip": true, "addr": "0x2000", "period": 13,
        "read": {
            "time_enabled": 900, "time_running": 800,
            "values": [{"value": 14, "id": 77, "lost": 15}],
        },
        "callchain": [
            {"context": "kernel", "addresses": ["0xffffffff81000000"]},
            {"context": "user", "addresses": ["0x1000"]},
        ],
        "raw": "72617721",
        "branch_stack": {"hardware_index": 31, "entries": [{
            "from": "0x30", "to": "0x40", "mispredicted": true, "predicted": false,
            "in_transaction": false, "abort": false, "cycles": 500, "kind": "call",
            "counters": "0x21",
        }]},
        "regs_user": {"abi": "64", "mask": "0x180", "values": ["0x7000", "0x1000"]},
        "stack_user": {"capacity": 8, "data": "737461636b"},
        "weight": {"value": 16},
        "data_source": {
            "bits": "0x200000142", "operation": ["LOAD"], "level_flags": ["HIT", "L1"],
            "level": "l1", "remote": false, "snoop": [], "lock": [], "tlb": [], "blocked": [],
        },
        "transaction": {"flags": ["TRANSACTION", "SYNC"], "abort_code": 7},
        "regs_intr": {"abi": "32", "mask": "0x1", "values": ["0xaa"]},
        "phys_addr": "0x5000", "cgroup": 18, "data_page_size": 4096, "code_page_size": 2097152,
        "aux": "6175786279746573",
    });
    assert_eq!(
        serde_json::to_value(parse(&layout, &bytes).unwrap()).unwrap(),
        expected
    );
}

#[test]
fn a_hostile_name_stays_text_in_every_form() {
    let layout = Attr::default().layout(Endian::Little);
    let body = Bytes::new(Endian::Little)
        .u32s(&[u32::MAX.into(), 2])
        .raw(b"\x1b[2J\n\"\xff\0");
    let bytes = body.record(3, 1);
    let record = parse(&layout, &bytes).unwrap();
    let name = r#""\x1b[2J\x0a\"\xff""#;
    assert_eq!(
        record.to_string(),
        format!("COMM cpu_mode=kernel pid=-1 tid=2 name={name} exec=false")
    );
    assert_eq!(
        format!("{record:?}"),
        format!(
            "Record {{ type: COMM, cpu_mode: kernel, pid: -1, tid: 2, name: {name}, exec: false }}"
        )
    );
    assert_eq!(
        serde_json::to_value(record).unwrap()["name"],
        "\x1b[2J\n\"\\xff"
    );
    assert_eq!(Text::new("é\u{9b}".as_bytes()).to_string(), "é\\u{9b}");
    assert_eq!(format!("{:>4}|", Text::new(b"sh\0junk")), "  sh|");
}
