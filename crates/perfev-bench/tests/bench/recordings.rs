//! linux-perf-data as an independent reader of what `perfev record` writes.

use std::process::{Command, Stdio};

use perfev_bench::{Scale, files, inputs};
use perfev_data::Reader;
use perfev_testkit::{Need, require};

#[test]
fn linux_perf_data_finds_the_same_samples_in_our_recordings() {
    require!(Need::PerfEvents, Need::Tool("ls"));
    let perfev = inputs::perfev(Scale::Quick).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("perf.data");
    for options in [
        "-e page-faults",
        "-e page-faults -g -z",
        "-e page-faults --call-graph dwarf",
        "-e page-faults,minor-faults --switch-events",
        "-e page-faults -g -o -",
        "-e page-faults,minor-faults -z -o -",
    ] {
        let mut record = Command::new(&perfev);
        record
            .arg("record")
            .args(options.split(' '))
            .args(["-c", "1", "--", "ls"]);
        let output = record
            .current_dir(&directory)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        assert!(output.status.success(), "{options}: {output:?}");
        if options.ends_with("-o -") {
            std::fs::write(&path, output.stdout).unwrap();
        }
        let theirs = files::read_peer(&path).unwrap_or_else(|error| panic!("{options}: {error}"));
        assert_eq!(
            theirs,
            files::read_ours(Reader::open(&path).unwrap()).unwrap(),
            "{options}"
        );
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            theirs.items > 0 && said.contains(&format!(" {} samples", theirs.items)),
            "{said}"
        );
    }
}
