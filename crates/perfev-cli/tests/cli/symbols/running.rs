//! Processes whose files are not the ones at their paths.

use std::fs;
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, pipe};
use std::process::Child;

use perfev_testkit::{Need, require};

use super::{Bench, CHAIN, OTHER, PERFEV, assert_hottest, build, has_right_names};
use crate::support::succeed;

/// Says its id outside any PID namespace, and then calls `middle` for each line of its input.
const SERVER: &str = r#"#include <stdio.h>
    #include <unistd.h>
    #undef main
    void middle(long);
    int main(void) {
        char id[32] = "";
        readlink("/proc/self", id, sizeof id - 1);
        do { puts(id); fflush(stdout); } while (getchar() > 0 && (middle(60000000), 1));
    }"#;

fn build_server(bench: &Bench, name: &str, code: &str, flags: &str) {
    let source = format!("#define main unused\n{code}\n{SERVER}");
    build(bench, name, &source, flags);
}

/// It ends when it is dropped.
struct Server {
    child: Child,
    pid: String,
    requests: Option<PipeWriter>,
    answers: PipeReader,
}

impl Server {
    fn start(bench: &Bench, script: &str) -> Self {
        let ((input, requests), (answers, output)) = (pipe().unwrap(), pipe().unwrap());
        let mut shell = bench.command("sh", "-c");
        let child = shell
            .arg(script)
            .stdin(input)
            .stdout(output)
            .spawn()
            .unwrap();
        drop(shell);
        let mut pid = String::new();
        BufReader::new(&answers).read_line(&mut pid).unwrap();
        Self {
            child,
            pid,
            requests: Some(requests),
            answers,
        }
    }

    /// Records one request, from start to answer.
    fn record(&self, bench: &Bench, flags: &str) {
        let arguments = format!(
            "record -e cpu-clock:u -F 999 {flags} -p {} -- sh -c",
            self.pid
        );
        let mut record = bench.command(PERFEV, &arguments);
        record
            .arg("echo; read answer")
            .stdin(self.answers.try_clone().unwrap());
        succeed(record.stdout(self.requests.as_ref().unwrap().try_clone().unwrap()));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.requests = None;
        self.child.wait().unwrap();
    }
}

/// Runs a script in mount and PID namespaces of its own.
const UNSHARE: &str = "unshare --mount --pid --fork sh -c";

#[test]
fn a_container_has_its_own_binaries_and_debug_files() {
    require!(
        Need::Root,
        Need::Tool("gcc"),
        Need::Tool("objcopy"),
        Need::Tool("unshare")
    );
    let bench = Bench::new();
    fs::create_dir(bench.path("app")).unwrap();
    build_server(&bench, "app/server", CHAIN, OTHER);
    build_server(&bench, "server", CHAIN, "-g");
    bench.run("objcopy", "--only-keep-debug server server.debug");
    bench.run("objcopy", "-S --add-gnu-debuglink=server.debug server");
    let inside = "mount -t tmpfs none app && mv server server.debug app && exec app/server";
    let server = Server::start(&bench, &format!("exec {UNSHARE} '{inside}'"));

    server.record(&bench, "--call-graph dwarf -N -o uncached.data");
    assert_hottest(&bench, "-i uncached.data", ";main;middle;leaf");
    server.record(&bench, "--call-graph dwarf");
    drop(server);
    assert_hottest(&bench, "", ";main;middle;leaf");
    fs::remove_dir_all(bench.path(".debug")).unwrap();
    assert!(!has_right_names(&bench, ""));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_container_has_its_own_jit_map() {
    require!(Need::Root, Need::Tool("gcc"), Need::Tool("unshare"));
    let bench = Bench::new();
    build_server(&bench, "server", super::JIT, "");
    let inside = "exec 3<server && mount -t tmpfs none /tmp && cat <&3 >/tmp/server && chmod +x /tmp/server && exec /tmp/server";
    let server = Server::start(&bench, &format!("exec {UNSHARE} '{inside}'"));
    let hosts = format!("/tmp/perf-{}.map", server.pid.trim());
    let hosts = tempfile::TempPath::try_from_path(hosts).unwrap();
    fs::write(&hosts, "0 7fffffffffff lief\n").unwrap();

    server.record(&bench, "-N -o uncached.data");
    assert_hottest(&bench, "-i uncached.data", ";jitted");
    server.record(&bench, "");
    drop(server);
    assert_hottest(&bench, "", ";jitted");
    assert!(!has_right_names(&bench, "-i uncached.data"));
}

#[test]
fn a_file_that_was_replaced_or_deleted_while_it_runs_is_read_through_proc() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    for (flags, is_replaced) in [("", true), ("-Wl,--build-id=none", true), ("", false)] {
        let bench = Bench::new();
        build_server(&bench, "server", CHAIN, flags);
        let server = Server::start(&bench, "exec ./server");
        fs::remove_file(bench.path("server")).unwrap();
        if is_replaced {
            build_server(&bench, "server", CHAIN, &format!("{OTHER} {flags}"));
        }
        server.record(&bench, "-N");
        assert!(has_right_names(&bench, ""), "{flags}");
        server.record(&bench, "");
        drop(server);
        assert!(has_right_names(&bench, ""), "{flags}");
    }
}

#[test]
fn two_builds_that_run_from_one_path_have_their_own_names() {
    require!(Need::PerfEvents, Need::Tool("gcc"));
    let bench = Bench::new();
    build_server(&bench, "server", CHAIN, "");
    let old = Server::start(&bench, "exec ./server");
    build_server(&bench, "server", CHAIN, OTHER);
    let new = Server::start(&bench, "exec ./server");
    for (idle, busy, name) in [(&new, &old, ";leaf"), (&old, &new, ";lief")] {
        busy.record(&bench, &format!("-p {}", idle.pid));
        assert_hottest(&bench, "", name);
    }
}
