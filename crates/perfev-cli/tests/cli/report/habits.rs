//! perf's flags for `report` and `script`.

use perfev_testkit::{Need, corpus, newer_perf, require};

use super::fixtures::{Bench, WITH_FRAME_POINTERS, rows, share};
use crate::support::succeed;

#[test]
fn reports_flags_give_perfs_figures() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("perf"));
    let bench = Bench::new();
    bench.compile("app", WITH_FRAME_POINTERS);
    bench.record("perf", "-g -- ./app");
    for (flags, column) in [("--no-children", 0), ("--children", 1)] {
        let flags = format!("--stdio -f -n -g none --percent-limit 10 {flags}");
        let ours = bench.perfev(&format!("report perf.data {flags}"));
        let perfs = bench.run("perf", &format!("report {flags}"));
        for function in ["heavy", "light"] {
            let difference = share(&ours, function, column) - share(&perfs, function, 0);
            assert!(difference.abs() < 0.011, "{ours}{perfs}");
        }
        assert_eq!(
            ours.contains(" main\n"),
            perfs.contains(" main\n"),
            "{ours}{perfs}"
        );
        assert!(!ours.contains("clock_gettime"), "{ours}");
    }
}

#[test]
fn call_graphs_follow_the_table_in_perfs_order() {
    let bench = Bench::with_program();
    assert_eq!(rows(&bench.report("--children"))[1].last(), Some(&"main"));
    let callers = bench.report("--no-children -g graph,25");
    assert!(
        callers.ends_with(" 30.00%  walk\n 30.00%  └ main\n"),
        "{callers}"
    );
    assert!(
        bench
            .report("-g")
            .contains(" 40.00%   30.00%  walk\n 10.00%   10.00%  └ mem::")
    );
    assert!(
        bench
            .refusal("report -g folded")
            .contains("--format folded")
    );
    for command in ["report", "script"] {
        let text = bench.perfev(&format!("{command} --header"));
        assert!(
            text.starts_with("# mode: file\n") && text.contains("\n#\n"),
            "{text}"
        );
    }
}

fn words(text: &str) -> Vec<Vec<&str>> {
    rows(text)
        .into_iter()
        .filter(|row| !row.is_empty())
        .collect()
}

#[test]
fn scripts_fields_are_perfs() {
    require!(Need::PerfEvents, Need::Tool("gcc"), Need::Tool("perf"));
    let bench = Bench::new();
    bench.compile("app", WITH_FRAME_POINTERS);
    bench.record("perf", "-g --sample-cpu -- ./app descend");
    for flags in [
        "--force -F comm,pid,tid,cpu,time,event --ns",
        "-F pid,period",
        "-F -ip,-sym,-symoff,-dso,-period,+pid",
        "-F sw:time,ip,sym,dso -G -S heavy",
        "-F time,ip,sym,symoff -G --dsos app --symbols heavy",
    ] {
        let [ours, perfs] = [super::fixtures::PERFEV, "perf"]
            .map(|tool| bench.run(tool, &format!("script {flags}")));
        assert_eq!(words(&ours), words(&perfs), "{flags}");
    }
    assert!(bench.refusal("script -F brstack").contains("perfev dump"));
}

#[test]
fn a_public_recordings_switches_read_as_in_perf() {
    require!(Need::Corpus, Need::NewerPerf);
    let bench = Bench::new();
    let file = corpus().unwrap().join("files/tracepoints-6.6.data");
    let arguments = format!("script -f -F event,trace -i {}", file.display());
    let (ours, perfs) = (
        bench.perfev(&arguments),
        succeed(newer_perf().args(arguments.split(' '))).stdout,
    );
    let states = |text: &str| -> Vec<String> {
        let switches = text.lines().filter(|line| line.contains("sched_switch"));
        // With its plug-in, perf prints `comm:pid [prio] STATE ==>`.
        let states = switches.map(|line| {
            line.split(" ==>")
                .next()
                .unwrap()
                .rsplit([' ', '='])
                .next()
                .unwrap()
        });
        states.map(str::to_owned).collect()
    };
    assert!(states(&ours).contains(&"S".to_owned()) && ours.contains("prev_state=R"));
    assert_eq!(states(&ours), states(&perfs));
    assert!(
        bench
            .perfev(&format!("{arguments} --raw-trace"))
            .contains("prev_state=1 ")
    );
}
