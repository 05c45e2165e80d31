//! A service that profiles itself, and serves `/debug/pprof/profile` to `go tool pprof`, Parca or
//! Pyroscope.
//!
//! ```sh
//! cargo run --release --example pprof_service --features profile
//! go tool pprof -top -seconds 5 http://127.0.0.1:6060/debug/pprof/profile
//! ```

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use perfev_recorder::{SelfProfiler, label};

const LONGEST_PROFILE_SECONDS: u64 = 600;

fn main() -> io::Result<()> {
    let profiler = SelfProfiler::start()?;
    thread::spawn(|| {
        loop {
            handle_requests();
        }
    });
    // A profile shows a program's insides, so it is served to this machine only.
    let listener = TcpListener::bind("127.0.0.1:6060")?;
    println!("http://{}/debug/pprof/profile", listener.local_addr()?);
    for stream in listener.incoming() {
        if let Err(error) = answer(&stream?, &profiler) {
            eprintln!("{error}");
        }
    }
    Ok(())
}

/// With `?seconds=N` it gives the next N seconds, as Go does; without, the time since the last.
fn answer(mut stream: &TcpStream, profiler: &SelfProfiler) -> io::Result<()> {
    stream.set_read_timeout(Some(Duration::from_secs(5)))?;
    let lines = BufReader::new(stream.take(16 << 10))
        .lines()
        .map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let target = head
        .first()
        .and_then(|line| line.split(' ').nth(1))
        .unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let seconds = query
        .split('&')
        .find_map(|pair| pair.strip_prefix("seconds="));
    match (path, seconds.map(str::parse)) {
        ("/debug/pprof/profile", None) => {}
        ("/debug/pprof/profile", Some(Ok(seconds @ 1..=LONGEST_PROFILE_SECONDS))) => {
            profiler.reset()?;
            thread::sleep(Duration::from_secs(seconds));
        }
        ("/debug/pprof/profile", _) => {
            return stream.write_all(b"HTTP/1.0 400 Bad Request\r\n\r\n");
        }
        _ => return stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n"),
    }
    let profile = profiler.take()?;
    stream.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: application/octet-stream\r\n\r\n")?;
    profile.view(0).write_pprof(stream)
}

fn handle_requests() {
    for (route, words) in [("/search", 30_000), ("/status", 10_000)] {
        let _label = label("route", route);
        sort_words(words);
    }
}

#[inline(never)]
fn sort_words(count: u64) {
    let mut words: Vec<_> = (0..count)
        .map(|n| (n * 7919 % 100_003).to_string())
        .collect();
    words.sort();
    std::hint::black_box(words);
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::sync::atomic::{AtomicBool, Ordering};

    use perfev_testkit::{Need, require};

    use super::*;

    #[test]
    fn go_pprof_reads_a_profile_with_its_time_period_labels_and_build_ids() {
        require!(Need::PerfEvents, Need::Tool("go"));
        let profiler = SelfProfiler::builder().hertz(500).start().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (saved, is_done) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
        let output = thread::scope(|scope| {
            scope.spawn(|| answer(&listener.accept().unwrap().0, &profiler));
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    handle_requests();
                }
            });
            let output = Command::new("go")
                .args(["tool", "pprof", "-raw", "-seconds", "2", "-timeout", "120"])
                .arg(format!("http://{address}/debug/pprof/profile"))
                .env("PPROF_TMPDIR", saved.path())
                .output();
            is_done.store(true, Ordering::Relaxed);
            // If pprof never came, this ends the wait for it.
            drop(TcpStream::connect(address));
            output.unwrap()
        });
        let text = String::from_utf8_lossy(&output.stdout);
        let year =
            String::from_utf8(Command::new("date").arg("+%Y").output().unwrap().stdout).unwrap();
        for expected in [
            "PeriodType: cpu nanoseconds\nPeriod: 2000000\n",
            &format!("Time: {}-", year.trim()),
            "samples/count cpu/nanoseconds",
            "route:[/search]",
            "route:[/status]",
            "pprof_service::sort_words",
        ] {
            assert!(text.contains(expected), "no {expected:?} in {output:?}");
        }
        let (_, duration) = text.split_once("Duration: ").unwrap();
        let seconds: f64 = duration
            .lines()
            .next()
            .unwrap()
            .trim_end_matches('s')
            .parse()
            .unwrap();
        assert!(seconds >= 2.0, "{seconds}");
        let program = text
            .lines()
            .skip_while(|line| *line != "Mappings")
            .nth(1)
            .unwrap();
        let [_, _, path, build_id, ..] = program.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{program}")
        };
        assert!(
            path.contains("pprof_service") && build_id.len() >= 16,
            "{program}"
        );
        assert!(
            build_id.bytes().all(|digit| digit.is_ascii_hexdigit()),
            "{program}"
        );
    }
}
