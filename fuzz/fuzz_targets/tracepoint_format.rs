//! Any format text, then after a 0xff byte any payload: nothing panics, a format that parses prints
//! as text that parses to the same, and a payload that decodes has every field.

#![no_main]

use libfuzzer_sys::fuzz_target;
use perfev_record::Endian;
use perfev_record::tracepoint::Format;

fuzz_target!(|data: &[u8]| {
    let mut parts = data.splitn(2, |&byte| byte == 0xff);
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let bytes = parts.next().unwrap_or(&[0; 32]);
    let format = match Format::parse(&text) {
        Ok(format) => format,
        Err(error) => return assert!(!error.to_string().is_empty()),
    };
    assert_eq!(Format::parse(&format.to_string()).as_ref(), Ok(&format));
    for endian in [Endian::Little, Endian::Big] {
        if let Ok(payload) = format.decode(bytes, endian) {
            assert_eq!(
                payload.iter().chain(payload.common()).count(),
                format.fields().len()
            );
            assert!(!payload.to_string().contains(char::is_control));
            serde_json::to_string(&payload).unwrap();
        }
    }
});
