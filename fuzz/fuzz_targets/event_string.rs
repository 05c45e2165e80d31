//! Any string: nothing panics, a list that parses displays as text that parses to the same, and an
//! error points into the string. No name or message has control characters.

#![no_main]

use libfuzzer_sys::fuzz_target;
use perfev::Builder;
use perfev::events::{EventList, Raw};

fuzz_target!(|text: &str| {
    let resolve = |name: &str| {
        Ok(name
            .starts_with("VENDOR")
            .then(|| Builder::new(Raw::new(1))))
    };
    match EventList::parse_with(text, resolve) {
        Ok(list) => {
            let shown = list.to_string();
            assert_eq!(shown.parse::<EventList>().unwrap(), list, "{shown}");
            assert!(!shown.contains(char::is_control));
            assert!(
                list.entries()
                    .all(|entry| !entry.name().contains(char::is_control))
            );
        }
        Err(error) => {
            assert_eq!(text.get(error.span()), Some(error.word()));
            assert_eq!(format!("{error:#}").matches(char::is_control).count(), 2);
        }
    }
});
