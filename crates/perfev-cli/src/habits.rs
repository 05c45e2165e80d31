//! Answers to the flags and subcommands that perf has and perfev lacks.

use std::env;

use clap::error::{ContextKind, ErrorKind};

use crate::{compare, terminal};

/// A subcommand, or "" for all; perf's flags; and what to do without them.
#[rustfmt::skip]
const FLAGS: &[(&str, &str, &str)] = &[
    ("stat", "--per-die --per-cluster --per-cache --per-node --percore-show-thread", "use --per-socket, --per-core or -A"),
    ("stat", "--no-merge --hybrid-merge --cputype --pmu-filter", "name the PMU in the event, as in cpu_core/cycles/"),
    ("stat", "--metric-only --metric-no-group --metric-no-merge --metric-no-threshold", "use -M or --topdown, with -x or -j for scripts"),
    ("stat", "-T --transaction --smi-cost --iostat --record-tpebs --tpebs-mode", "name the events with -e"),
    ("stat", "-b --bpf-prog --bpf-counters --bpf-attr-map", "it uses no BPF, so count the program's CPUs with -a or -C"),
    ("stat", "--table", "use -r for the mean, or `perfev compare` for the spread"),
    ("stat", "--summary --no-csv-summary --interval-clear", "add up the rows of -I, or leave out -I"),
    ("stat", "--scale --no-scale", "counts are always scaled and marked, and --prometheus has the raw ones"),
    ("stat", "-S --sync", "use --pre sync"),
    ("stat", "-g --group", "put the events in braces, as in -e '{cycles,instructions}'"),
    ("record", "--group", "put the events in braces, as in -e '{cycles,instructions}'"),
    ("record", "--clang-opt --clang-path", "it compiles no BPF, so use perf"),
    ("", "--switch-on --switch-off --show-on-off-events", "select by time, with --time"),
    ("stat", "--quiet", "use -o /dev/null"),
    ("stat", "--hide-zero-events --affinity --no-affinity", "leave it out"),
    ("record", "--control", "begin later with -D, or start the program first and attach with -p"),
    ("record", "-1 -2 -3 -4 -5 -6 -7 -8 -9", "write a level of compression as -z=3"),
    ("record", "-u --uid", "use -p \"$(pgrep -u USER)\""),
    ("record", "--exclude-perf --setup-filter", "--filter takes a tracepoint's own expressions, such as 'comm != perfev'"),
    ("record", "-B --no-buildid --buildid-all --buildid-mmap --no-buildid-mmap --no-bpf-event --synth --tail-synthesize --num-thread-synthesize --proc-map-timeout", "it describes tasks and files as it goes, so leave it out"),
    ("record", "-T --timestamp -P --period --sample-identifier -R --raw-samples --running-time", "it chooses the samples' fields itself, so leave it out"),
    ("record", "-r --realtime --no-buffering --mmap-flush --aio --affinity --threads --per-thread", "raise -m if records are lost"),
    ("record", "--max-size", "use --switch-output=SIZE with --switch-max-files, which keeps the latest"),
    ("record", "--switch-output-event --timestamp-filename --timestamp-boundary", "--switch-output begins a file on SIGUSR2, and puts the time in each name"),
    ("record", "--data-mmap --phys-data --data-page-size --code-page-size --sample-mem-info --transaction -I --intr-regs --user-regs -S --snapshot --aux-sample --namespaces --all-cgroups", "record with perf, whose files perfev reads, or use the library's Sampler"),
    ("record", "--kernel-callchains --user-callchains", "use -g, with :u or :k on the event"),
    ("record", "-n --no-samples", "use `perfev stat`"),
    ("record", "--strict-freq --latency --kcore --dry-run --debuginfod --off-cpu-thresh", "leave it out"),
    ("report", "--tui --gtk -H --hierarchy", "use --tree, or --format firefox or --format flamegraph to explore"),
    ("report", "-F --fields -w --column-widths --field-separator --pretty --show-total-period --show-cpu-utilization --showcpuutilization -T --threads --percentage --percent-type --group --group-sort-idx --time-quantum --latency --parallelism", "choose the rows with --sort, and the layout with --format"),
    ("report", "-G --inverted --parent -x --exclude-other --ignore-callees --show-ref-call-graph", "use --callers, --callees, --tree or --under"),
    ("report", "--source --asm-raw -M --disassembler-style --objdump --prefix --prefix-strip", "it does not disassemble, so use `perf annotate` on the same file"),
    ("report", "-b --branch-stack --branch-history --stitch-lbr --total-cycles --mem-mode", "use `perf report` on the same file"),
    ("report", "--stats", "use `perfev dump --stats`"),
    ("report", "--tasks --mmaps --samples --raw-trace --disable-order", "use `perfev dump`"),
    ("report", "--skip-empty --stdio-color --ns", "leave it out"),
    ("script", "-s --script -g --gen-script -l --list --dlfilter --dlarg --list-dlfilters", "pipe `perfev dump --json` to your own script"),
    ("script", "--show-task-events --show-mmap-events --show-switch-events --show-namespace-events --show-cgroup-events --show-lost-events --show-round-events --show-bpf-events --show-text-poke-events --dump-unsorted-raw-trace --debug-mode", "use `perfev dump`"),
    ("script", "--insn-trace --xed --call-trace --call-ret-trace --graph-function --stitch-lbr --max-blocks --guestmount --guestvmlinux --guestkallsyms --guestmodules --guest-code", "use `perf script` on the same file"),
    ("script", "--reltime --deltatime -L --Latency --show-kernel-path", "choose the fields with -F"),
    ("script", "--per-event-dump", "run it for each event, with -e"),
    ("script", "-a --all-cpus --merge-callchains", "leave it out"),
    ("list", "-j --raw-dump --details", "use --json"),
    ("list", "-d --desc --no-desc -v --long-desc --deprecated --cputype --unit --debug -o --output", "give a pattern, or use --json"),
    ("diff", "-b --baseline-only -c --compute -p --period -F --formula --cycles-hist --field-separator -o --order --percentage --stream", "see `perfev diff --help` for its columns"),
    ("", "-v --verbose", "errors name their cause, and `perfev doctor` checks the machine"),
    ("", "-q --quiet", "send stderr to /dev/null"),
    ("", "-f --force", "it reads a file whoever owns it, so leave it out"),
    ("", "--pfm-events", "-e takes libpfm4's names"),
    ("", "-D --dump-raw-trace", "use `perfev dump`"),
    ("", "--header --header-only -I --show-info", "use `perfev dump --header`"),
    ("", "--itrace", "it decodes no instruction traces, so use perf on the same file"),
    ("", "-k --vmlinux --ignore-vmlinux --kallsyms -m --modules --symfs --demangle --no-demangle --demangle-kernel --inline --no-inline --addr2line --addr2line-style --unwind-style --full-source-path --max-stack", "--help lists the flags for names and stacks"),
    ("", "-d --dsos -c --comms --pid --tid -S --symbols --symbol-filter -U --hide-unresolved -C --cpu --socket-filter --time --addr-range --stop-bt -s --sort", "--help lists the flags that select and sort"),
];

/// perf's subcommands, and what to use.
#[rustfmt::skip]
const SUBCOMMANDS: &[(&str, &str)] = &[
    ("top", "use `perfev record -a -- sleep 5`, then `perfev report`"),
    ("sched timechart", "use `perfev record --off-cpu`, then `perfev report --sched`"),
    ("trace ftrace", "use `perfev record -e 'syscalls:*'`, then `perfev script`"),
    ("probe", "name the probe in -e, as kprobe:FUNCTION or uprobe:FILE:FUNCTION"),
    ("evlist buildid-list", "use `perfev dump --header`"),
    ("data", "use `perfev dump --json`"),
    ("bench", "use `perfev compare` on your own programs"),
    ("test check", "use `perfev doctor`"),
    ("version", "use `perfev --version`"),
    ("annotate inject mem c2c lock kmem kvm kwork buildid-cache kallsyms config daemon iostat", "use perf, which reads perfev's files"),
];

/// One line in place of clap's guess, if what it did not know is perf's.
pub fn answer(error: &clap::Error) -> Option<String> {
    let has = |words: &str, word: &str| words.split(' ').any(|each| each == word);
    match error.kind() {
        ErrorKind::InvalidSubcommand => {
            let name = error.get(ContextKind::InvalidSubcommand)?.to_string();
            let (_, advice) = SUBCOMMANDS.iter().find(|(names, _)| has(names, &name))?;
            Some(format!("perfev lacks `perf {name}`; {advice}"))
        }
        ErrorKind::UnknownArgument => {
            let typed = error.get(ContextKind::InvalidArg)?.to_string();
            let flag = typed.split('=').next()?;
            let subcommand = env::args_os().nth(1)?.into_string().ok()?;
            if subcommand == "compare" && error.get(ContextKind::SuggestedArg).is_none() {
                let (flag, advice) = (terminal::escape(flag), compare::QUOTE);
                return Some(format!(
                    "perfev compare has no {flag}; see --help, and {advice}"
                ));
            }
            let is_perfs = has("stat record report script list diff", &subcommand);
            let find = |flag: &str| {
                let rows = FLAGS
                    .iter()
                    .filter(|row| row.0 == subcommand || row.0.is_empty() && is_perfs);
                rows.into_iter()
                    .find(|row| has(row.1, flag))
                    .map(|row| row.2)
            };
            // perf takes `--no-` before most of its flags.
            let positive = || find(&format!("--{}", flag.strip_prefix("--no-")?));
            let advice = find(flag).or_else(|| positive().map(|_| "leave it out"))?;
            Some(format!("perfev {subcommand} lacks perf's {flag}; {advice}"))
        }
        _ => None,
    }
}
