//! Public recordings, from machines whose binaries are not here.

use std::fs;

use perfev_testkit::{Need, corpus, require};
use serde_json::Value;

use super::fixtures::{Bench, PERFEV};

/// Its leader samples for the group, so that one record is a sample of each member.
const GROUP_READS: [&str; 1] = ["simpleperf-group-read.data"];

#[test]
fn every_public_file_gives_all_its_samples_or_a_clear_message() {
    require!(Need::Corpus);
    let (corpus, bench) = (corpus().unwrap(), Bench::new());
    let expected: Value =
        serde_json::from_slice(&fs::read(corpus.join("expected.json")).unwrap()).unwrap();
    let files: Vec<_> = fs::read_dir(corpus.join("files"))
        .unwrap()
        .map(|file| file.unwrap())
        .collect();
    assert!(!files.is_empty());
    for file in files {
        let name = file.file_name().into_string().unwrap();
        let samples = expected[&name]["records"]["SAMPLE"].as_u64().unwrap_or(0);
        let run =
            |command| bench.output(PERFEV, &format!("{command} -i {}", file.path().display()));
        let ((table, message, status), (_, script_message, script_status)) =
            (run("report"), run("script"));
        if samples == 0 {
            assert!(
                status == Some(1)
                    && message.contains("no samples")
                    && script_message.contains("no samples"),
                "{name}: {message}"
            );
            continue;
        }
        assert_eq!(
            (status, script_status),
            (Some(0), Some(0)),
            "{name}: {message}"
        );
        let summaries = table.lines().filter(|line| line.contains(" in total; "));
        let counted: u64 = summaries
            .map(|line| line.split(' ').nth(1).unwrap().parse::<u64>().unwrap())
            .sum();
        assert!(
            counted == samples || (GROUP_READS.contains(&&*name) && counted > samples),
            "{name}: {counted} of {samples}"
        );
    }
}
